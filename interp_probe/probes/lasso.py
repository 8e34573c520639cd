"""L1 logistic regression for a whole grid of penalties, by orthant-wise Newton's method.

It minimises `C * (weighted sum of losses) + |w|` with a free intercept, as scikit-learn does.
`experiments/solvers.py` times it beside the libraries.
"""

import warnings
from collections.abc import Sequence

import numpy as np
from scipy.linalg.lapack import dposv
from scipy.special import expit, logit
from sklearn.exceptions import ConvergenceWarning

NEWTON_STEPS = 200
TOLERANCE = 1e-5  # the fall that the last step promised, as a share of the objective
DAMPING = 1e-4

Solution = tuple[np.ndarray, np.ndarray]  # coefficients and intercept


def lasso_path(
    X: np.ndarray, y: np.ndarray, weights: np.ndarray, Cs: Sequence[float]
) -> list[Solution]:
    """From the strongest penalty to the weakest, each starting near the last."""
    mean, scale = X.mean(axis=0, dtype=np.float64), X.std(axis=0, dtype=np.float64)
    scale[scale < 1e-12] = 1
    # Standardising only conditions the problem: the penalty stays on the raw weights.
    signed = np.vstack([((X - mean) / scale).T, np.ones(len(X))]) * (2.0 * y - 1)
    solved = np.empty((len(Cs), len(signed)))
    w = before = np.append(np.zeros(X.shape[1]), logit(np.average(y, weights=weights)))
    for place in np.argsort(Cs):
        ahead = 2 * w - before
        starts = (w, np.where(ahead * w > 0, ahead, 0))
        before, w = w, _lasso(signed, weights, np.append(1 / scale, 0) / Cs[int(place)], starts)
        solved[place] = w
    coefficients = solved[:, :-1] / scale
    return list(zip(coefficients, solved[:, -1] - coefficients @ mean, strict=True))


def _lasso(
    signed: np.ndarray, weights: np.ndarray, penalty: np.ndarray, starts: Sequence[np.ndarray]
) -> np.ndarray:
    """`signed` is [coefficients, rows], times each row's sign."""

    def measure(w: np.ndarray) -> tuple[float, np.ndarray, np.ndarray]:
        margins = w @ signed
        return weights @ np.logaddexp(0, -margins) + penalty @ np.abs(w), margins, w

    value, margins, w = min(map(measure, starts), key=lambda start: start[0])
    damping = DAMPING  # Levenberg and Marquardt's: with more weights than rows, none would do
    for _ in range(NEWTON_STEPS):
        wrong = expit(-margins)
        gradient, curvature = -(signed @ (weights * wrong)), weights * wrong * (1 - wrong)
        free = np.flatnonzero((w != 0) | (np.abs(gradient) >= penalty))
        sides = (np.sign(np.where(w != 0, w, -gradient)) * (penalty > 0))[free]
        slope = gradient[free] + penalty[free] * sides
        active = curvature >= 1e-4 * curvature.mean()
        scaled = signed[free][:, active] * np.sqrt(curvature[active])
        hessian = scaled @ scaled.T
        hessian.flat[:: len(free) + 1] += damping * hessian.diagonal().mean()
        move = np.zeros_like(w)
        move[free] = _orthant_step(hessian, slope, w[free], sides)
        fall = -slope @ move[free]
        if 0 <= fall < TOLERANCE * value and damping <= DAMPING:
            return w + move
        for step in 0.5 ** np.arange(10 * (fall > 0)):
            if (trial := measure(w + step * move))[0] <= value - 1e-4 * step * fall:
                value, margins, w = trial
                damping = max(damping / 10, 1e-12) if step == 1 else 2 * damping
                break
        else:
            if damping > 1e6:  # not even a gradient step gains anything
                return w
            damping *= 30
    warn_unconverged()
    return w


def _orthant_step(
    hessian: np.ndarray, slope: np.ndarray, w: np.ndarray, sides: np.ndarray
) -> np.ndarray:
    """A Newton step in which the weights that would change sign stop at zero."""
    move, moving = np.zeros_like(w), np.ones(len(w), bool)
    while True:
        right = -(slope + hessian @ (move * ~moving))[moving]
        move[moving] = dposv(hessian[moving][:, moving], right)[1]
        crossing = moving & ((w + move) * sides < 0)
        if not crossing.any():
            return move
        moving &= ~crossing
        move[crossing] = -w[crossing]


def warn_unconverged() -> None:
    warnings.warn(
        "Logistic regression did not converge. Try a smaller C.",
        ConvergenceWarning,
        stacklevel=2,
    )
