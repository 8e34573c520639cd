"""A probe as a detector: its threshold, and its curves on held-out rows."""

from dataclasses import replace

import numpy as np
from scipy.special import expit
from sklearn import metrics

from interp_probe.analyses import slices
from interp_probe.analyses.methods import Outcome
from interp_probe.analyses.trained import TrainedProbe
from interp_probe.config import ProbeSettings
from interp_probe.data.dataset import Dataset, Task
from interp_probe.data.files import USUAL_NAMES, Inputs, load_inputs
from interp_probe.data.folds import strict_folds
from interp_probe.errors import InputError
from interp_probe.probes import operating, search
from interp_probe.results.base import Score
from interp_probe.results.probes import Curve, Detection, OperatingPoint

USUAL_RATE = 0.01
CURVE_POINTS = 60
CALIBRATION_BINS = 10


def control_rows(settings: ProbeSettings, task: Task, train: Dataset) -> Inputs | None:
    """The rows of --control. Whatever would keep a threshold from being set is refused here."""
    if not (settings.fpr or settings.control is not None):
        return None
    if task.target.kind != "binary":
        raise InputError("A false-positive rate needs two classes. Name one with --positive.")
    rate, control = settings.fpr or USUAL_RATE, None
    count, where = int(train.counts[0]), "The training rows have"
    if settings.control is not None:
        names, own = task.columns.text, bool(task.columns.activations)
        fallbacks = () if len(names) == 2 else USUAL_NAMES
        control = load_inputs(
            settings.control, () if own else names, settings.encoding, fallbacks, names, own
        )
        known = set(train.examples)
        if control.activations is None:  # copies and training texts would flatter the rate
            fresh = [text for text in dict.fromkeys(control.examples) if text not in known]
            control = replace(control, examples=fresh)
        count = len(control.examples if control.activations is None else control.activations)
        where = "Without repeats and training texts, --control has"
    elif not strict_folds(train, settings.seed):
        raise InputError("There are too few rows to hold any out for --fpr. Give --control.")
    if count < (needed := operating.negatives_needed(rate)):
        raise InputError(
            f"Too few negatives for a false-positive rate of {rate:g}: it needs at least "
            f"{needed:,}. {where} {count:,}. Give --control a file of more, or raise --fpr."
        )
    return control


def operating_point(
    settings: ProbeSettings,
    best: Outcome,
    probe: TrainedProbe,
    train: Dataset,
    control: Inputs | None,
) -> OperatingPoint:
    """On the control rows, or by cross-conformal prediction on the training negatives."""
    if control:
        negatives = probe.scores(control)
    elif best.method.fitted:
        negatives = np.asarray(best.fitted.scores)[train.y == 0]
    else:
        reading, own = best.method.reading, train.activations
        X = reading.features(train.examples) if reading else np.asarray(own)[train.rows]
        folds = strict_folds(train, settings.seed)
        negatives = search.out_of_fold(best.fitted.probe, X, train, folds)[train.y == 0]
    rate = settings.fpr or USUAL_RATE
    return OperatingPoint(
        threshold=float(expit(operating.threshold(negatives, rate))),
        fpr=rate,
        negatives=len(negatives),
        source="control" if control else "held-out",
    )


def measured(part: slices.Part, tested: search.Tested) -> Detection:
    y, scores, flagged = tested.labels.y, tested.scores, tested.predictions == 1
    negatives, at_rate = int(np.sum(y == 0)), None
    if negatives > operating.negatives_needed(USUAL_RATE):
        value, low, high = operating.recall_at(y, scores, USUAL_RATE)
        at_rate = Score(value=value, low=low, high=high)
    precision, recall, _ = metrics.precision_recall_curve(y, scores, drop_intermediate=True)
    return Detection(
        part=part,
        negatives=negatives,
        recall_at_1_percent=at_rate,
        false_positive_rate=slices.share(flagged[y == 0]),
        recall=slices.share(flagged[y == 1]),
        precision=slices.share(y[flagged] == 1) if flagged.any() else None,
        roc=_thinned(*metrics.roc_curve(y, scores)[:2]),
        precision_recall=_thinned(recall[::-1], precision[::-1]),
        calibration=_calibration(y, expit(scores)),
    )


def _thinned(x: np.ndarray, y: np.ndarray) -> Curve:
    kept = np.unique(np.linspace(0, len(x) - 1, CURVE_POINTS).round().astype(int))
    return Curve(x=x[kept].round(4).tolist(), y=y[kept].round(4).tolist())


def _calibration(y: np.ndarray, chances: np.ndarray) -> Curve:
    """A reliability diagram. The classes weigh the same, as the probe's probabilities assume."""
    weights = 1 / np.bincount(y)[y]
    bins = [own for own in np.array_split(np.argsort(chances), CALIBRATION_BINS) if len(own)]
    said, seen = ([np.average(v[own], weights=weights[own]) for own in bins] for v in (chances, y))
    return _thinned(np.array(said), np.array(seen))
