import sys
from itertools import repeat
from pathlib import Path

import numpy as np
import pytest
import torch
from scipy import sparse
from scipy.optimize import minimize
from scipy.special import expit, ndtri
from scipy.stats import mannwhitneyu
from sklearn.base import clone
from sklearn.decomposition import PCA
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import f1_score, roc_auc_score
from sklearn.model_selection import cross_val_score
from sklearn.neighbors import KNeighborsClassifier
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from interp_probe import InputError
from interp_probe.data.dataset import Labels
from interp_probe.data.folds import strict_folds
from interp_probe.probes import lasso, neighbours, paths, search, sequence
from interp_probe.probes.linear import C_GRID, LogisticProbe, PCAProbe, SparseProbe
from interp_probe.probes.mlp import MLPProbe
from interp_probe.probes.neighbours import KNNProbe
from interp_probe.probes.ranking import rank_latents
from interp_probe.probes.registry import PROBES
from interp_probe.probes.saving import load_probe, save_probe
from interp_probe.probes.trees import XGBoostProbe
from interp_probe.support import stats, threads

KINDS = [name for name, spec in PROBES.items() if spec.saveable and "binary" in spec.targets]


def fit(probe, X, y, *options):
    return search.fit(probe, X, Labels.of(y), *options)


def problem(rows, columns, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(rows, columns)) * rng.uniform(0.5, 5, columns) + rng.normal(size=columns)
    y = np.arange(rows) % 3 == 0
    X[:, :3] += 1.5 * y[:, None] * X[:, :3].std(axis=0)
    return X.astype(np.float32), y.astype(int)


def input_for(kind, X):
    if kind not in ("attention", "concat"):
        return X
    texts = np.empty(len(X), object)
    others = np.random.default_rng(0).permutation(X)
    texts[:] = [np.vstack([*[others[i] / 4] * (i % 3), row]) for i, row in enumerate(X)]
    return texts


@pytest.mark.parametrize("kind", KINDS)
def test_every_probe_is_a_seeded_estimator_that_can_be_saved(kind):
    X, y = problem(150, 8)
    X, labels = input_for(kind, X), np.array(["ham", "spam"])[y]
    probe = PROBES[kind].build()
    assert cross_val_score(probe, X, labels, cv=3, scoring="roc_auc").mean() > 0.75
    chances = probe.fit(X, y).predict_proba(X)
    np.testing.assert_array_equal(chances, clone(probe).fit(X, y).predict_proba(X))
    np.testing.assert_array_equal(probe.predict(X), chances[:, 1] > 0.5)
    save_probe(probe, kind, Path("probe.safetensors"), {})
    np.testing.assert_array_equal(
        load_probe(Path("probe.safetensors"))[0].predict_proba(X), chances
    )


@pytest.mark.parametrize("shape", [(6, 40), (60, 100), (300, 20)])
@pytest.mark.parametrize("unit", [1e-3, 1, 300])
def test_the_l2_path_equals_an_exact_fit_in_any_units(shape, unit):
    X, y = problem(*shape)
    X, Cs = X * unit, [C / unit**2 for C in (1, 1e-4, 0.01)]
    for C, (w, b) in zip(Cs, paths.l2_path(X, Labels.of(y), Cs), strict=True):
        exact = LogisticRegression(alpha=1 / C, solver="newton-cholesky", tol=1e-12).fit(
            X.astype(float), y
        )
        np.testing.assert_allclose(expit(X @ w + b), exact.predict_proba(X)[:, 1], atol=0.01)


@pytest.mark.parametrize("seed", range(5))
def test_the_l1_path_equals_scikit_learn(seed):
    X, y = problem(200, 30, seed)
    X = np.maximum(X, 0).astype(float)
    Cs = [1, 0.1, 0.02]
    weights = np.random.default_rng(seed).uniform(0.2, 2, 200)
    for C, (w, b) in zip(Cs, lasso.lasso_path(X, y, weights, Cs), strict=True):
        oracle = LogisticRegression(
            alpha=1 / C, l1_ratio=1, solver="saga", tol=1e-9, max_iter=100_000
        ).fit(X, y, weights)
        np.testing.assert_allclose(X @ w + b, oracle.decision_function(X), atol=0.02, rtol=0.005)
        assert abs(np.count_nonzero(w) - np.count_nonzero(oracle.coef_)) <= 1


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("shape", [(12, 30), (60, 40), (150, 10)])
def test_the_l1_path_reaches_the_optimum_at_every_penalty(shape):
    X, y = problem(*shape)
    X = np.maximum(X + 4 * y[:, None] * (np.arange(shape[1]) < 3), 0).astype(float)
    X[:, -1] = X[:, 0]
    signed = np.column_stack([X, -X, np.ones(len(X))]) * (2 * y - 1)[:, None]

    def objective(parts, C):
        """Of the weights' positive parts, their negative parts, and the intercept."""
        sizes, margins = parts[:-1], signed @ parts
        value = C * np.logaddexp(0, -margins).sum() + sizes.sum()
        return value, np.append(np.ones(len(sizes)), 0) - C * expit(-margins) @ signed

    bounds = [(0, None)] * (2 * shape[1]) + [(None, None)]
    options = {"ftol": 1e-14, "gtol": 1e-10, "maxiter": 20_000}
    for C, (w, b) in zip(C_GRID, lasso.lasso_path(X, y, np.ones(len(y)), C_GRID), strict=True):
        ours = np.concatenate([w.clip(0), (-w).clip(0), [b]])
        best = minimize(objective, ours, (C,), "L-BFGS-B", True, bounds=bounds, options=options)
        assert objective(ours, C)[0] <= 1.005 * best.fun


@pytest.mark.parametrize("probe", [LogisticProbe(1e5), SparseProbe(5, 1e5)])
def test_a_solver_that_stops_early_says_so(probe, monkeypatch):
    monkeypatch.setattr(lasso, "NEWTON_STEPS", 1)
    monkeypatch.setattr(paths, "MOST_STEPS", 1)
    with pytest.warns(ConvergenceWarning):
        probe.fit(*problem(60, 8))


@pytest.mark.parametrize("seed", range(3))
def test_the_l2_path_bears_huge_and_nearly_equal_columns(seed):
    X, y = problem(400, 30, seed)
    X = np.column_stack([X, 3000 * X[:, 5] + X[:, 6], X[:, :4], np.ones(400)]).astype(np.float64)
    ((w, b),) = paths.l2_path(X, Labels.of(y), [0.1])
    exact = LogisticRegression(alpha=10, solver="newton-cg", tol=1e-8, max_iter=500).fit(X, y)
    np.testing.assert_allclose(expit(X @ w + b), exact.predict_proba(X)[:, 1], atol=0.02)


@pytest.mark.parametrize(
    "probe", [LogisticProbe(), SparseProbe(4), XGBoostProbe(), MLPProbe(draws=2)]
)
def test_threads_change_no_result(probe, monkeypatch):
    X, y = problem(160, 6)
    pools, pool = [], threads.ThreadPool
    monkeypatch.setattr(threads, "ThreadPool", lambda *given: pools.append(given) or pool(*given))
    monkeypatch.setattr(search, "THREADED_COLUMNS", 1)
    monkeypatch.setattr(threads, "cpu_count", lambda: 4)
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    threaded = fit(probe, X, y)
    assert pools
    pools.clear()
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    plain = fit(probe, X, y)
    assert not pools and threaded.choice == plain.choice
    np.testing.assert_array_equal(threaded.contributions, plain.contributions)


def test_knn_thins_both_classes_of_a_large_sorted_set(monkeypatch):
    monkeypatch.setattr(neighbours, "MOST_ROWS", 60)
    X, y = problem(600, 4)
    probe = KNNProbe(9).fit(X[np.argsort(y)], np.sort(y))
    assert np.bincount(probe.labels_).tolist() == [40, 20]
    assert stats.auc(y, probe.decision_function(X)) > 0.85


@pytest.mark.filterwarnings("ignore:Stochastic Optimizer")
@pytest.mark.parametrize(
    ("rows", "layers", "rate", "alpha"),
    [(5, 1, 1e-3, 1e-5), (90, 3, 1e-3, 1e-2), (450, 2, 1e-4, 1e-3), (450, 1, 1e-2, 10)],
)
def test_the_mlp_equals_scikit_learn(rows, layers, rate, alpha):
    """The saved arrays are run by our own forward pass."""
    X, y = problem(rows, 20, seed=rows)
    ours = MLPProbe(layers, 16, rate, alpha).fit(X, y)
    options = {"learning_rate_init": rate, "alpha": alpha, "max_iter": 1000, "random_state": 42}
    oracle = MLPClassifier([16] * layers, **options).fit(ours.features(X), y)
    new, _ = problem(100, 20, seed=rows)
    expected = oracle.predict_proba(ours.features(new))
    np.testing.assert_allclose(ours.predict_proba(new), expected, atol=0.02)


@pytest.mark.parametrize("shape", [(40, 60), (200, 30)])
def test_pca_and_knn_equal_scikit_learn(shape):
    (X, y), (new, _) = problem(*shape), problem(30, shape[1], seed=1)
    pairs = [
        (PCAProbe(5), [PCA(5, svd_solver="full"), LogisticRegression(tol=1e-8)]),
        (KNNProbe(7), [KNeighborsClassifier(7)]),
    ]
    for ours, steps in pairs:
        expected = make_pipeline(StandardScaler(), *steps).fit(X, y).predict_proba(new)
        np.testing.assert_allclose(ours.fit(X, y).predict_proba(new), expected, atol=3e-3)


@pytest.mark.parametrize("normalise", [False, True])
def test_latents_are_ranked_as_the_package_ranks_them(normalise):
    from sae_probes.run_sae_evals import get_sorted_indices, mean_act_normalization

    X, y = problem(200, 50)
    X = np.maximum(X - 1, 0)
    expected = get_sorted_indices(
        torch.from_numpy(X), y, mean_act_normalization if normalise else None
    )
    assert (
        rank_latents(sparse.csr_array(X), Labels.of(y), normalise)[:20].tolist()
        == expected[:20].tolist()
    )


def test_binarised_latents_are_on_or_off():
    probe = SparseProbe(latents=[0, 1], binarise=1).fit_features(None, None)
    assert probe.features(np.array([[0.5, 7.0, 3.0]])).tolist() == [[0, 1]]


def test_attention_finds_the_one_token_that_matters():
    rng, y = np.random.default_rng(0), np.arange(400) % 2
    tokens = rng.normal(size=(400, 30, 4)) * [0.1, 2, 1, 1]
    tokens[np.arange(400), rng.integers(0, 30, 400), :2] = np.column_stack(
        [np.full(400, 3), 2 * y - 1]
    )
    probe = sequence.AttentionProbe(rate=0.05).fit(list(tokens[:300]), y[:300])
    assert stats.auc(y, tokens.mean(axis=1)[:, 1]) < 0.65
    assert stats.auc(y[300:], probe.decision_function(list(tokens[300:]))) > 0.95


def test_attention_slopes_equal_autograd():
    rng = np.random.default_rng(0)
    tokens, theta = rng.normal(size=(5, 4)), rng.normal(size=9)
    margins, slopes = sequence._attend(tokens, np.array([0]), theta)
    weights, x = torch.tensor(theta, requires_grad=True), torch.tensor(tokens)
    expected = (x @ weights[:4]).softmax(0) @ (x @ weights[4:8]) + weights[8]
    expected.backward()
    np.testing.assert_allclose(margins, [expected.item()])
    np.testing.assert_allclose((slopes @ tokens).ravel(), weights.grad[:8])


@pytest.mark.parametrize("rows", [3, 9, 40, 300])
@pytest.mark.filterwarnings("ignore::FutureWarning")  # the package's own
def test_the_paper_protocol_matches_the_package(rows):
    from sae_probes import utils_training as peer

    X, y = problem(rows + 300, 12)
    data = (X[:rows], y[:rows], X[rows:], y[rows:])
    searches = [
        (LogisticProbe(), lambda: peer.find_best_reg(*data, seed=42), 0.03),
        (KNNProbe(), lambda: peer.find_best_knn(*data, n_jobs=1), 1e-6),
        (MLPProbe(draws=1), lambda: peer.find_best_mlp(*data), 0.01),
    ]
    if rows > 12:
        searches += [(PCAProbe(), lambda: peer.find_best_pcareg(*data), 0.005)]
    if rows > 128:
        searches += [(XGBoostProbe(), lambda: peer.find_best_xgboost(*data), 0.02)]
    for probe, theirs, tolerance in searches:
        fitted, expected = fit(probe, *data[:2], "paper"), theirs().metrics
        assert fitted.validation == pytest.approx(expected.val_auc, abs=tolerance), probe
        assert fitted.test(data[2], Labels.of(data[3])).metric == pytest.approx(
            expected.test_auc, abs=tolerance
        ), probe


@pytest.mark.parametrize(("rows", "columns"), [(200, 5000), (400, 100_000)])
def test_strict_validation_is_not_fooled_by_noise(rows, columns):
    found = {"strict": [], "paper": [], "test": []}
    for seed in range(6):
        rng = np.random.default_rng(seed)
        X = sparse.random_array((2 * rows, columns), density=0.02, format="csr", rng=rng)
        y = rng.permutation(2 * rows) % 2
        for protocol in ("paper", "strict"):
            fitted = fit(SparseProbe(128), X[:rows], y[:rows], protocol)
            found[protocol].append(fitted.validation)
        found["test"].append(fitted.test(X[rows:], Labels.of(y[rows:])).metric)
    assert np.mean(found["strict"]) == pytest.approx(0.5, abs=0.05)
    assert np.mean(found["test"]) == pytest.approx(0.5, abs=0.05)
    assert np.mean(found["paper"]) > 0.7  # the leak that strict closes


def test_two_positives_get_two_folds_and_one_gets_none():
    X, _ = problem(47, 5)
    y = (np.arange(47) < 2).astype(int)
    assert [y[held].sum() for _, held in strict_folds(Labels.of(y), 0)] == [1, 1]
    assert fit(LogisticProbe(), X[1:], y[1:]).validation is None


@pytest.mark.parametrize("seed", range(10))
def test_scores_equal_scikit_learns(seed):
    rng = np.random.default_rng(seed)
    y, scores = rng.permutation(50) % 3 // 2, rng.integers(-3, 4, 50).astype(float)
    tested = search.Tested(Labels.of(y), scores)
    assert tested.metric == pytest.approx(roc_auc_score(y, scores))
    assert tested.f1 == pytest.approx(f1_score(y, scores > 0, average="weighted"))
    assert stats.placements(y, scores)[y == 0].mean() == pytest.approx(tested.metric)


@pytest.mark.parametrize("sizes", [(1, 49), (5, 245), (10, 10), (24, 24), (100, 100)])
@pytest.mark.parametrize("aucs", [(0.5, 0.5), (0.8, 0.7), (0.995, 0.97), (0.99, 0.8)])
def test_intervals_cover_the_truth_and_stay_in_range(sizes, aucs):
    rng, y, covered = np.random.default_rng(0), np.repeat([1, 0], sizes), []
    for _ in range(400):
        shared = 0.6 * rng.normal(size=len(y))
        pair = [shared + 0.8 * rng.normal(size=len(y)) + y * 2**0.5 * ndtri(auc) for auc in aucs]
        first, second = (search.Tested(Labels.of(y), scores) for scores in pair)
        gap = first.against(second)
        assert -1 <= gap.low <= gap.high <= 1
        covered.append(gap.low <= aucs[0] - aucs[1] <= gap.high)
    assert 0.92 <= np.mean(covered) <= (0.985 if min(sizes) == 100 else 1)


@pytest.mark.parametrize(("share", "trials"), [(0.5, 32), (0.8, 32), (0.95, 32), (0.7, 8)])
def test_wilson_intervals_cover_the_truth(share, trials):
    draws = np.random.default_rng(0).binomial(trials, share, 2000) / trials
    assert (
        np.mean([low <= share <= high for low, high in map(stats.wilson, draws, repeat(trials))])
        >= 0.92
    )


@pytest.mark.parametrize("seed", range(5))
def test_the_rank_test_equals_scipys(seed):
    rng = np.random.default_rng(seed)
    y = rng.permutation(60) % 3 // 2
    scores = rng.integers(0, 4, 60) + y * rng.integers(0, 2, 60)
    options = {"alternative": "greater", "use_continuity": False, "method": "asymptotic"}
    p = mannwhitneyu(scores[y == 1], scores[y == 0], **options).pvalue
    assert stats.beats_chance(y, scores, 1.01 * p) and not stats.beats_chance(y, scores, 0.99 * p)


@pytest.mark.parametrize("kind", ["logistic", "sae", "pca", "knn", "xgboost"])
@pytest.mark.parametrize("rare", [1, 0])
def test_the_decision_point_finds_a_rare_class_and_is_saved(kind, rare):
    rng, y = np.random.default_rng(0), (np.arange(3600) % 50 == 0) * 1
    X = rng.normal(size=(3600, 10)) + 1.2 * y[:, None] * (np.arange(10) < 4)
    y = y if rare else 1 - y
    save_probe(fit(PROBES[kind].build(), X[:600], y[:600]).probe, kind, Path("probe"), {})
    said = load_probe(Path("probe"))[0].predict_proba(X[600:])[:, 1] > 0.5
    assert min(np.mean(said[y[600:] == label] == label) for label in (0, 1)) > 0.6


def test_a_missing_openmp_gets_its_remedy(monkeypatch):
    Path("xgboost.py").write_text("raise ValueError('libxgboost.dylib could not be loaded')")
    monkeypatch.syspath_prepend(".")
    monkeypatch.delitem(sys.modules, "xgboost", raising=False)
    with pytest.raises(InputError, match="brew install libomp"):
        XGBoostProbe().fit(*problem(30, 4))


@pytest.mark.parametrize(
    "probe", [LogisticProbe(), PCAProbe(), KNNProbe(), MLPProbe(draws=2), XGBoostProbe()]
)
def test_every_validation_auc_averages_a_half_on_noise(probe):
    rng, y = np.random.default_rng(0), np.arange(120) % 2
    draws = 6 if probe.costly else 40
    aucs = [fit(probe, rng.normal(size=(120, 20)), y).validation for _ in range(draws)]
    assert np.mean(aucs) == pytest.approx(0.5, abs=0.07 if probe.costly else 0.03)
