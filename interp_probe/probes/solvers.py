"""Logistic regression for a whole grid of penalties at once.

Both solvers minimise `C * (sum of losses) + penalty(w)` with a free intercept, as scikit-learn
does, and return [len(Cs), columns] weights and [len(Cs)] intercepts.
"""

from collections.abc import Sequence

import numpy as np
from scipy.linalg.lapack import dposv
from scipy.special import expit, logit

NEWTON_STEPS = 60
NEWTON_TOLERANCE = 2e-3  # the fall that the last step promised, as a share of the objective
STALE_HESSIAN = 0.1  # the share by which the curvature may move before the Hessian is rebuilt
PROXIMAL_STEPS = 1000
PROXIMAL_TOLERANCE = 2e-5  # the largest gradient still standing, for each row


def ridge_path(X: np.ndarray, y: np.ndarray, Cs: Sequence[float]) -> tuple[np.ndarray, np.ndarray]:
    """Newton's method, from the strongest L2 penalty to the weakest, each starting at the last."""
    mean = X.mean(axis=0, dtype=np.float64)
    Z = X - mean
    hessian = (_WideHessian if len(Z) < 1.5 * Z.shape[1] else _TallHessian)(Z)
    signs = 2.0 * y - 1
    w, b = np.zeros(Z.shape[1]), float(logit(y.mean()))
    margins = np.full(len(Z), b)
    weights, intercepts = np.empty((len(Cs), Z.shape[1])), np.empty(len(Cs))
    before = (w, b, margins)
    for place in np.argsort(Cs):
        C = Cs[place]
        # Solutions move steadily with log C, so going on as far again is often a better start.
        last = (w, b, margins)
        ahead = (2 * w - before[0], 2 * b - before[1], 2 * margins - before[2])
        starts = [(_ridge_objective(signs * s[2], s[0], C), s) for s in (last, ahead)]
        value, (w, b, margins) = min(starts, key=lambda start: start[0])
        before = last
        for _ in range(NEWTON_STEPS):
            wrong = expit(-signs * margins)
            residual, curvature = -signs * wrong, wrong * (1 - wrong)
            gradient, coupling = residual @ Z + w / C, curvature @ Z
            u, v = hessian.solve(curvature, C, np.column_stack([gradient, coupling])).T
            bend = curvature.sum() - coupling @ v
            if bend <= 0:  # the rows left out of the Hessian can do this: take a cautious step
                bend = curvature.sum() + 1e-12
            db = (coupling @ u - residual.sum()) / bend
            dw = -u - db * v
            fall = -(gradient @ dw + residual.sum() * db)
            change, step = Z @ dw + db, 1.0
            while step > 1e-8:
                trial = _ridge_objective(signs * (margins + step * change), w + step * dw, C)
                if trial <= value - 1e-4 * step * fall:
                    w, b, margins, value = (
                        w + step * dw,
                        b + step * db,
                        margins + step * change,
                        trial,
                    )
                    break
                step /= 2
            if fall < NEWTON_TOLERANCE * value or step <= 1e-8:
                break
        weights[place], intercepts[place] = w, b - mean @ w
    return weights, intercepts


def _ridge_objective(signed_margins: np.ndarray, w: np.ndarray, C: float) -> float:
    return float(np.logaddexp(0, -signed_margins).sum() + w @ w / (2 * C))


class _TallHessian:
    """Solves (Z' diag(curvature) Z + I / C) x = right, nearly.

    The gradient is exact, so a rough Hessian changes the road to the solution and not its end.
    """

    def __init__(self, Z: np.ndarray):
        self.Z = Z.astype(np.float32)
        self.curvature = np.full(len(Z), np.inf)

    def solve(self, curvature: np.ndarray, C: float, right: np.ndarray) -> np.ndarray:
        if np.abs(curvature - self.curvature).sum() > STALE_HESSIAN * curvature.sum():
            active = curvature >= 1e-4 * curvature.mean()
            scaled = self.Z[active]
            scaled *= np.sqrt(curvature[active], dtype=np.float32)[:, None]
            self.curvature, self.matrix = curvature, (scaled.T @ scaled).astype(np.float64)
            self.matrix.flat[:: len(self.matrix) + 1] *= 1 + 1e-5  # outweighs float32's rounding
        return _solve_ridge(self.matrix.copy(), C, right)


class _WideHessian:
    """The same for few rows, solved in the rows' dimensions rather than the columns'."""

    def __init__(self, Z: np.ndarray):
        self.Z, self.gram = Z, Z @ Z.T

    def solve(self, curvature: np.ndarray, C: float, right: np.ndarray) -> np.ndarray:
        # Rows far on the right side add nothing, and with a weak penalty that is most rows.
        active = np.flatnonzero(C * curvature * self.gram.diagonal() > 1e-3)
        if not len(active):
            return C * right
        root = np.sqrt(curvature[active])[:, None]
        inner = self.gram if len(active) == len(self.Z) else self.gram[np.ix_(active, active)]
        inner = inner * root
        inner *= root.T
        spread = np.zeros((len(self.Z), right.shape[1]))
        spread[active] = root * _solve_ridge(inner, C, root * (self.Z @ right)[active])
        return np.asarray(C * (right - self.Z.T @ spread))


def _solve_ridge(matrix: np.ndarray, C: float, right: np.ndarray) -> np.ndarray:
    # The floor keeps rounding from making the matrix indefinite when activations are huge.
    matrix.flat[:: len(matrix) + 1] += max(1 / C, 1e-12 * matrix.trace())
    return np.asarray(dposv(matrix.T, right, overwrite_a=True)[1])


def lasso_path(X: np.ndarray, y: np.ndarray, Cs: Sequence[float]) -> tuple[np.ndarray, np.ndarray]:
    """Accelerated proximal gradient descent, with every L1 penalty advancing in one product."""
    rows = len(X)
    mean, scale = X.mean(axis=0, dtype=np.float64), X.std(axis=0, dtype=np.float64)
    scale[scale < 1e-12] = 1
    # Standardising only conditions the problem: the penalty stays on the raw weights.
    Z = np.column_stack([(X - mean) / scale, np.ones(rows)]).astype(np.float32)
    Zt = np.ascontiguousarray(Z.T)
    penalty = (np.append(1 / scale, 0) / np.array(Cs)[:, None]).astype(np.float32)
    target = (y - 0.5).astype(np.float32)

    solved = np.zeros_like(penalty)
    solved[:, -1] = logit(y.mean())
    running = np.arange(len(Cs))
    w = ahead = solved.copy()
    margins = margins_ahead = w @ Zt
    step = np.full((len(Cs), 1), 1 / rows, np.float32)
    streak = np.zeros_like(step)
    for _ in range(PROXIMAL_STEPS):
        fitted = 0.5 * np.tanh(0.5 * margins_ahead)  # the probability, less a half
        moved, limit = ahead - step * ((fitted - target) @ Z), step * penalty
        new = moved - np.minimum(np.maximum(moved, -limit), limit)
        new_margins, delta = new @ Zt, new - ahead
        # A step is too long if the loss curves along it by more than the step assumed.
        bend = np.vecdot(0.5 * np.tanh(0.5 * new_margins) - fitted, new_margins - margins_ahead)
        good = (step[:, 0] * bend <= np.vecdot(delta, delta))[:, None]
        done = np.abs(delta).max(axis=1) < PROXIMAL_TOLERANCE * rows * step[:, 0]
        if not good.all():
            new, new_margins = np.where(good, new, w), np.where(good, new_margins, margins)
        streak = (streak + 1) * (good & (np.vecdot(delta, new - w) >= 0)[:, None])
        momentum = streak / (streak + 3)
        ahead = new + momentum * (new - w)
        margins_ahead = new_margins + momentum * (new_margins - margins)
        w, margins = new, new_margins
        step = step * np.where(good, np.float32(1.1), np.float32(0.4))
        if done.any():
            solved[running[done]] = w[done]
            state = (running, w, ahead, margins, margins_ahead, step, streak, penalty)
            running, w, ahead, margins, margins_ahead, step, streak, penalty = (
                array[~done] for array in state
            )
            if not len(running):
                break
    solved[running] = w
    weights = solved[:, :-1] / scale
    return weights, solved[:, -1] - weights @ mean
