"""The rules that decide, on made-up evidence and with no model."""

from types import SimpleNamespace

import numpy as np
import pytest
from scipy import sparse
from scipy.special import ndtri

from interp_probe.analyses import causes, diagnose, survey
from interp_probe.analyses.pruning import decisions
from interp_probe.analyses.pruning.refits import Refits
from interp_probe.data.dataset import Dataset, Labels
from interp_probe.data.folds import strict_folds
from interp_probe.latents.interpreter import Judgement
from interp_probe.policies import DiagnosePolicy
from interp_probe.results.pruning import Change
from interp_probe.shortcuts.changes import Changes, find_changes
from interp_probe.shortcuts.verdicts import decide
from interp_probe.support import stats

POLICY = DiagnosePolicy()
NOT = Change(name="not", kind="cue", before=0, after=1, carries_errors=None, reverses=True)
SHORTCUT = {
    "described": True,
    "is_formatting": False,
    "likeness": 0,
    "is_named": False,
    "rest_predicts": True,
    "exceptions_hold": False,
    "moves_meaning": False,
    "beside_task": False,
    "stands_apart": False,
    "drift": 0,
    "polarity": 0,
    "rest_has_meaning": True,
}


def part(texts):
    return Dataset.build(texts, Labels.of(np.arange(len(texts)) % 2))


@pytest.mark.parametrize(
    ("change", "verdict"),
    [
        ({}, "spurious"),
        ({"likeness": 0.4}, "fitting"),
        ({"moves_meaning": True, "exceptions_hold": True}, "fitting"),
        ({"polarity": 3, "exceptions_hold": True}, "fitting"),
        ({"rest_predicts": False}, "unknown"),
        ({"rest_has_meaning": False}, "unknown"),
        ({"rest_has_meaning": False, "exceptions_hold": True}, "spurious"),
        ({"is_named": True}, "unknown"),
        ({"beside_task": True}, "unknown"),
        ({"rest_has_meaning": False, "stands_apart": True}, "spurious"),
        ({"rest_has_meaning": False, "stands_apart": True, "likeness": 0.2}, "unknown"),
        ({"drift": 0.1}, "unknown"),
        ({"described": False, "exceptions_hold": True}, "unknown"),
        ({"described": False, "is_formatting": True}, "unknown"),
        ({"described": False, "is_formatting": True, "exceptions_hold": True}, "spurious"),
    ],
)
def test_a_cue_is_spurious_only_on_evidence(change, verdict):
    assert decide(SimpleNamespace(**SHORTCUT | change), POLICY).verdict == verdict


def test_not_even_an_llm_may_cut_the_only_signal():
    opinion = Judgement(0, True, "An accident.")
    assert decide(SimpleNamespace(**SHORTCUT), POLICY, opinion) is opinion
    assert (
        decide(SimpleNamespace(**SHORTCUT | {"rest_predicts": False}), POLICY, opinion).verdict
        == "unknown"
    )


def test_doubts_need_instability_or_a_surge():
    assert "unstable" in decisions.doubt(0.1, 0.5, None, POLICY) and "shift" in decisions.doubt(
        0.9, 0.2, 0.6, POLICY
    )
    assert (
        decisions.doubt(0.9, 0.5, 0.6, POLICY) is decisions.doubt(None, 0.5, None, POLICY) is None
    )


@pytest.mark.parametrize(
    ("needed", "safe", "leaving"),
    [([], [], [2, 3, 5]), ([2], [], [5]), ([5], [], []), ([], [3], [2, 5])],
)
def test_doubtful_latents_go_from_the_worst_up_while_validation_can_spare_them(
    needed, safe, leaving
):
    def validate(kept):
        return 0.9 - 0.01 * len(set(needed) - set(kept))

    doubtful = dict.fromkeys([1, 2, 3, 5], "unstable")
    assert decisions.spare([1, 2, 3, 4, 5], doubtful, safe, validate, POLICY) == leaving
    assert decisions.spare([1, 2], doubtful, [], lambda kept: None, POLICY) == []


def test_chosen_latents_validate_at_chance_on_noise():
    train, found = part(["x"] * 300), []
    folds = strict_folds(train, 0)
    for seed in range(12):
        X = sparse.random_array((300, 4000), density=0.05, format="csr", rng=seed)
        refits = Refits(X, train, "strict", 0)
        fitted = refits.fit(refits.ranking[:32])
        assert sorted(fitted.probe.latents_) == sorted(refits.ranking[:32])
        found.append([fitted.validation, survey.nested_choice(X, train, 32, folds)[1]])
    assert np.mean(found, axis=0) == pytest.approx(0.5, abs=0.03)


def ladder(rng, rows, start, **aucs):
    """Every step that is not named is as good as the probe on the shifted rows."""
    y = np.arange(rows) % 2

    def placements(auc):
        return stats.placements(y, rng.normal(size=rows) + y * 2**0.5 * ndtri(auc))

    names = ("shifted", "turned", "reread", "pruned", "without_cues", "dense", "retrained")
    steps = {name: placements(aucs.get(name, aucs["shifted"])) for name in names}
    before = (Labels.of(y).estimate(placements(auc)) for auc in (start, aucs.get("as_few", start)))
    return causes.Ablations(*before, Labels.of(y), **steps)


@pytest.mark.parametrize(("rows", "auc"), [(20, 0.7), (60, 0.8), (200, 0.65), (60, 0.97)])
def test_no_shift_is_given_a_cause_in_one_draw_of_twenty_at_most(rows, auc):
    rng = np.random.default_rng(0)
    ladders = [ladder(rng, rows, auc, shifted=auc) for _ in range(200)]
    assert (
        np.mean([causes.verdict(own, Changes(), POLICY, [NOT])[0] is not None for own in ladders])
        <= 0.05
    )
    assert np.mean([own.fall.low <= 0 <= own.fall.high for own in ladders]) >= 0.92


@pytest.mark.parametrize(
    ("aucs", "changes", "cause"),
    [
        ({"pruned": 0.9}, Changes(), "spurious"),
        ({"shifted": 0.1, "turned": 0.9}, Changes(), "inverted"),
        ({"shifted": 0.1, "retrained": 0.9}, Changes(), "changed_task"),
        ({"without_cues": 0.9}, Changes(), "spurious"),
        ({"retrained": 0.9}, Changes(), "no_transfer"),
        ({"reread": 0.9}, Changes(ending="a full stop"), "changed_task"),
        ({}, Changes(unanswerable=("a lost question",)), "changed_task"),
        ({}, Changes(), "no_concept"),
        ({"as_few": 0.5}, Changes(), "unexplained"),
        ({"shifted": 0.75}, Changes(), "unexplained"),
    ],
)
def test_a_cause_needs_evidence_of_its_own(aucs, changes, cause):
    steps = ladder(np.random.default_rng(0), 600, 0.95, **{"shifted": 0.5} | aucs)
    assert causes.verdict(steps, changes, POLICY, [NOT])[0] == cause
    assert causes.apportion(steps, changes, POLICY)[cause] > 0.7 * steps.fall.value


def test_what_is_chosen_on_shifted_labels_is_scored_on_other_rows():
    rows, rng = part(["x"] * 200), np.random.default_rng(0)
    candidates = rng.normal(size=(500, 200))

    def best_candidate(others, held):
        return max(candidates, key=lambda own: stats.auc(others.y, own[others.rows]))[held]

    assert max(stats.auc(rows.y, own) for own in candidates) > 0.6
    assert diagnose.cross_fit(rows, 0, best_candidate).mean() < 0.55


@pytest.mark.parametrize(
    "template",
    [
        "第{}个是什么？",
        "ما هو الرقم {}؟",
        "Τι είναι το {};",
        "{}番は何ですか。",
        "What is number {}？",
    ],
)
def test_another_scripts_punctuation_does_not_change_the_task(template):
    train = part([f"What is number {i}?" for i in range(40)])
    changes = find_changes(train, part([template.format(i) for i in range(40)]))
    assert (changes.ending, changes.unanswerable) == (None, ())
    assert changes.new_words != template.startswith("What")
    assert find_changes(train, part([f"What is number {i}" for i in range(40)])).unanswerable


def test_new_names_are_no_new_language():
    train = part([f"{'Ann' if i % 2 else f'first{i}'} last{i}" for i in range(100)])
    shifted = part([f"{'Ann' if i % 10 == 0 else f'given{i}'} family{i}" for i in range(100)])
    assert not find_changes(
        train.take(np.random.default_rng(0).permutation(100)), shifted
    ).new_words
