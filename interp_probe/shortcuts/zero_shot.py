"""A judge with no LLM: an NLI model that holds the description against rows and words.

It has seen no label. So if it can sort the rows, a signal of the task moves its reading even among
rows of one class, or has words that speak for a class on their own. An accident does neither.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from interp_probe.data.dataset import Dataset
from interp_probe.data.example import as_lines
from interp_probe.latents.interpreter import Judgement
from interp_probe.latents.likeness import in_words
from interp_probe.model import entailment
from interp_probe.policies import CuePolicy
from interp_probe.support import stats
from interp_probe.support.progress import track

CLASS_ROWS = 128
FIRST_ROWS, FIRST_SLACK = 24, 0.15  # of each class: enough to see that a description sorts nothing
EXCEPTIONS = 96
MOST_WORDS = 5
# Words that say nothing, to find where the model's log-odds lie when it has no evidence.
BLANKS = ("the", "it", "of", "and", "table", "paper", "road")


@dataclass(frozen=True)
class Reading:
    """The evidence on one signal, counted towards the class that it goes with."""

    auc: float  # of the description alone, on the rows
    # Of the gap in log-odds between the classes, the share that the signal accounts for.
    share: stats.Estimate
    polarity: float  # the log-odds of its words, on their own
    alone: float = 0.5  # the signal's own AUC
    is_source: bool = False  # two sources differ a little in everything, the task included


def decide(reading: Reading, policy: CuePolicy, relevance: float) -> Judgement | None:
    """None is no verdict. `relevance` is the signal's, should it fit."""
    share = reading.share
    if reading.polarity >= policy.polar:
        return Judgement(
            relevance, False, "Its words alone point to one class of the described task."
        )
    if reading.auc < policy.reads_task:
        return None
    allowed = policy.most_share if reading.is_source else 0
    if share.value > max(policy.follows * share.error, allowed):
        return Judgement(
            relevance,
            False,
            "Even within one class, it goes with how well texts fit the description.",
        )
    if share.high < policy.most_share and reading.alone < policy.inseparable:
        reason = "Texts fit the description just as well with it as without it."
        return Judgement(0, True, reason)
    return None


class ZeroShot:
    def __init__(self, rows: Dataset, description: str, policy: CuePolicy):
        """`rows` have two classes, and the description is true of the second."""
        self.rows, self.description, self.policy = rows, description, policy

    def read(self, values: np.ndarray, phrases: Mapping[str, float]) -> Reading:
        """`values` are a signal's in each row, and `phrases` its words, each with a weight."""
        y, (places, odds) = self.rows.y, self._sample
        sign, auc = 1 if stats.auc(y, values) >= 0.5 else -1, stats.auc(y[places], odds)
        if values.dtype == bool and auc >= self.policy.reads_task:
            # The rows that go against it are the evidence, and a sample holds too few of them.
            more = np.setdiff1d(np.flatnonzero(values != (y == (sign > 0))), places)[:EXCEPTIONS]
            odds = np.append(odds, self._odds(more))
            places = np.append(places, more)
        own = sign * values.astype(float)
        direct, rest = stats.regress(odds, own[places], y[places])
        step = own[y == 1].mean() - own[y == 0].mean()
        unit = abs(step / ((direct.value * step + rest.value) or 1))
        share = replace(direct, value=direct.value * unit, error=direct.error * (unit or 1))
        return Reading(auc, share, sign * polarity(phrases, self.description), stats.auc(y, own))

    @cached_property
    def _sample(self) -> tuple[np.ndarray, np.ndarray]:
        rows = replace(self.rows, rows=np.arange(len(self.rows)))
        first, whole = (rows.each_class(count).rows for count in (FIRST_ROWS, CLASS_ROWS))
        with track("Reading rows against the description"):
            odds = self._odds(first)
            if stats.auc(rows.y[first], odds) < self.policy.reads_task - FIRST_SLACK:
                return first, odds
            rest = np.setdiff1d(whole, first)
            return np.append(first, rest), np.append(odds, self._odds(rest))

    def _odds(self, places: np.ndarray) -> np.ndarray:
        return log_odds(self.rows.take(places).examples, self.description)


def polarity(phrases: Mapping[str, float], description: str) -> float:
    """The weighted mean log-odds of the description, given only a phrase."""
    words = list(phrases)[:MOST_WORDS]
    if not words:
        return 0
    odds = log_odds(list(map(in_words, words)), description) - np.median(
        log_odds(BLANKS, description)
    )
    return float(np.average(odds, weights=[phrases[word] for word in words]))


def log_odds(texts: Sequence[str], description: str) -> np.ndarray:
    return entailment.infer([(as_lines(text), description) for text in texts]).log_odds
