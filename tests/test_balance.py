"""Balancing, erasure, the smallest probe and the judge's rule, on made-up numbers."""

import numpy as np
import pytest
from scipy import stats as scipy_stats
from sklearn.cluster import KMeans

from interp_probe.analyses import slices
from interp_probe.analyses.pruning import decisions
from interp_probe.data.dataset import Dataset, Labels
from interp_probe.errors import InputError
from interp_probe.policies import DiagnosePolicy
from interp_probe.probes import search
from interp_probe.shortcuts import balance, concept_search, zero_shot
from interp_probe.shortcuts.concepts import two_means
from interp_probe.shortcuts.differences import gathers
from interp_probe.shortcuts.rewrites import is_small_edit
from interp_probe.support import stats
from interp_probe.support.stats import Estimate

POLICY = DiagnosePolicy()


def rows(y, **columns):
    return Dataset.build([""] * len(y), Labels.of(np.array(y)), columns=columns)


@pytest.mark.parametrize("seed", range(5))
def test_weights_even_out_the_measures_and_keep_each_class_its_total(seed):
    rng = np.random.default_rng(seed)
    y = (rng.random(900) < 0.3) * 1
    measures = np.column_stack([rng.normal(size=900) + y, rng.random(900) < 0.2 + 0.6 * y])
    weights = balance.balanced(rows(y), measures, 10).weights
    means = [np.average(measures[y == c], axis=0, weights=weights[y == c]) for c in (0, 1)]
    assert means[0] == pytest.approx(means[1], abs=0.01)
    assert np.bincount(y, weights) == pytest.approx(np.bincount(y))


def test_an_attribute_gives_four_equal_cells_and_an_empty_one_gives_none():
    y = np.repeat([0, 0, 1, 1], [380, 20, 20, 380])
    has = np.repeat([0, 1, 0, 1], [380, 20, 20, 380])
    even = balance.balanced(rows(y), has[:, None], 10)
    assert np.bincount(2 * y + has, even.weights) == pytest.approx(200, rel=0.01)
    assert balance.effective_rows(even) == pytest.approx(76, rel=0.02)
    assert balance.balanced(rows(y), y[:, None], 10) is None


def test_many_classes_are_balanced_too():
    rng = np.random.default_rng(0)
    y = np.arange(1500) % 3
    has = rng.random(1500) < np.array([0.1, 0.5, 0.9])[y]
    weights = balance.balanced(rows(y), has[:, None], 10).weights
    assert np.ptp(np.bincount(y, weights * has) / 500) < 0.02


def test_leace_leaves_no_covariance_with_the_concept():
    rng = np.random.default_rng(0)
    Z = rng.normal(size=(300, 2))
    X = rng.normal(size=(300, 20)) + Z @ rng.normal(size=(2, 20))
    erased = balance.leace(X, Z)(X)
    assert np.abs(np.cov(erased.T, Z.T)[:20, 20:]).max() < 1e-4
    assert np.linalg.matrix_rank(X - erased, tol=1e-3) == 2


def test_the_cut_and_the_regression_agree_with_the_libraries():
    rng = np.random.default_rng(0)
    x = np.append(rng.normal(size=300), rng.normal(5, size=100))
    clusters = KMeans(2, n_init=5, random_state=0).fit_predict(x[:, None])
    assert len(set(zip(clusters, x > two_means(x), strict=True))) == 2
    values = x + rng.normal(size=400)
    (slope,), expected = stats.regress(values, x), scipy_stats.linregress(x, values)
    assert (slope.value, slope.error) == pytest.approx((expected.slope, expected.stderr))
    assert stats.regress(values, x, 2 * x)[0].error == np.inf


def test_a_column_of_numbers_is_cut_into_spans_and_one_of_names_is_refused():
    y = np.arange(400) % 2
    ages = np.array([str(i % 50 + 30 * label) for i, label in enumerate(y)], object)
    found = concept_search.column("age", rows(y, age=ages))
    assert " to " in found.concept.words[0] and found.gap > 0.2
    with pytest.raises(InputError, match="400"):
        concept_search.column("id", rows(y, id=np.array([f"n{i}" for i in range(400)], object)))


@pytest.mark.parametrize(
    ("auc", "share", "polarity", "is_source", "verdict"),
    [
        (0.95, (0.02, 0.05), 0, False, "spurious"),
        (0.95, (0.02, 0.05), 3, False, "fitting"),
        (0.95, (0.2, 0.04), 0, False, "fitting"),
        (0.95, (0.2, 0.04), 0, True, "spurious"),
        (0.95, (0.9, 0.04), 0, True, "fitting"),
        (0.95, (0, np.inf), 0, True, None),
        (0.6, (0.02, 0.05), 0, False, None),
    ],
)
def test_the_judge_abstains_without_evidence(auc, share, polarity, is_source, verdict):
    said = zero_shot.decide(
        zero_shot.Reading(auc, Estimate(*share), polarity, is_source=is_source), POLICY, 1
    )
    assert (said and said.verdict) == verdict


def test_the_probe_shrinks_only_as_far_as_validation_shows_to_be_safe():
    def loss(error):
        return lambda some: Estimate(0.02 if len(some) < 3 else 0.001, error)

    latents = list(range(10))
    assert decisions.smallest(latents, [], loss(0.001), POLICY) == [0, 1, 2]
    assert decisions.smallest(latents, [9], loss(0.001), POLICY) == [0, 1, 9]
    assert decisions.smallest(latents, [], loss(0.05), POLICY) == latents
    assert decisions.smallest(latents, [], lambda some: None, POLICY) == latents


@pytest.mark.parametrize(("cost", "kept"), [(0, [1, 4]), (0.05, [1, 3, 4])])
def test_an_opposing_weight_stays_only_where_the_data_demand_it(cost, kept):
    signs = {1: 1, 2: 0, 3: -1, 4: -1}

    def agreement(some):
        return {i: signs[i] for i in some}

    found = decisions.plainest([1, 2, 3, 4], [4], agreement, lambda _: Estimate(cost, 0), POLICY)
    assert found[0] == kept and set(found[1]) == {1, 2, 3, 4} - set(kept)


def test_the_worst_group_is_one_class_of_one_slice():
    y, values = np.arange(84) % 2, np.repeat(["a", "b", "tiny"], [40, 40, 4])
    scores = 2.0 * y - 1
    scores[[40, 42, 44, 46, 48]] = 1
    scores[80:] *= -1
    assert slices.worst_group(search.Tested(Labels.of(y), scores), values) == 0.75


def test_errors_gather_in_changed_rows_only_if_they_do():
    rng, y, said = np.random.default_rng(0), np.arange(400) % 2, []
    for _ in range(100):
        changed, scores = rng.random(400) < 0.4, y + rng.normal(size=400)
        said.append(gathers(search.Tested(Labels.of(y), scores), changed, POLICY))
    assert sum(said) <= 2
    assert gathers(search.Tested(Labels.of(y), scores - 2 * y * changed), changed, POLICY)
    assert gathers(search.Tested(Labels.of(y), scores), y >= 0, POLICY) is None


def test_a_counterfactual_must_be_a_small_edit():
    old = "The food was good and the room was warm."
    assert is_small_edit(old, old.replace("good", "bad"))
    assert not is_small_edit(old, old) and not is_small_edit(old, "Never again!")


def test_a_signal_that_no_row_goes_against_gets_no_verdict():
    def verdict(alone):
        return zero_shot.decide(zero_shot.Reading(0.95, Estimate(0, 0.01), 0, alone), POLICY, 1)

    assert verdict(0.9).spurious and verdict(1.0) is None
