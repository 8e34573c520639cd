"""The words and concepts that shifted rows gained or lost, and whether a probe errs on them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from interp_probe.data.dataset import Dataset, Labels
from interp_probe.latents.windows import spread
from interp_probe.model import entailment
from interp_probe.model.extractor import Extractor
from interp_probe.policies import DiagnosePolicy
from interp_probe.probes.search import Tested
from interp_probe.results.pruning import Change
from interp_probe.shortcuts import concept_search, mining
from interp_probe.shortcuts.concepts import Concept, Space
from interp_probe.shortcuts.cues import Cue
from interp_probe.support import stats

MOST_ROWS, MOST_CUES, MOST_WORDS = 600, 6, 4
PAIRS = 16  # that the NLI model reads, of a text with a word and without it
SHORT = 300  # characters: in a longer text, one word reverses too little to be seen


@dataclass(frozen=True)
class Found:
    info: Change
    signal: Cue | Concept

    def present(self, rows: Dataset) -> np.ndarray:
        own = self.signal
        return own.present(rows.examples) if isinstance(own, Cue) else own.present(rows)


def find(
    train: Sequence[str],
    shifted: Sequence[str],
    models: tuple[Extractor, Extractor] | None,
    policy: DiagnosePolicy,
) -> list[Found]:
    """Whatever tells two sets of texts apart, as if that were the label.

    `models` are an encoder and the probed one; with none, as for another language, words are
    only counted.
    """
    sides = [[own[i] for i in spread(len(own), MOST_ROWS)] for own in (train, shifted)]
    both = Dataset.build(sum(sides, []), Labels.of(np.repeat([0, 1], list(map(len, sides)))))
    found, cues = [], []
    for mined in mining.mine(both.examples, both.y, policy.change_gap, MOST_CUES):
        gained = mined.auc > 0.5
        having = [text for text in sides[gained] if mined.cue.found(text)]
        reversing = reversal(mined.cue, having) if gained and models else None
        cue = reversing or mined.cue
        before, after = mining.measure(cue, both.examples, both.y).rates
        info = Change(
            name=str(cue),
            kind="cue",
            before=before,
            after=after,
            carries_errors=None,
            reverses=bool(reversing),
            examples=[concept_search.clip(min(having[:PAIRS], key=len))],
        )
        found.append(Found(info, cue))
        cues += [cue] * (cue.kind != "case")
    for own in concept_search.find(Space(both, *models), policy, cues) if models else []:
        info = Change(
            name=own.concept.name,
            kind="concept",
            before=own.rates[0],
            after=own.rates[1],
            carries_errors=None,
            examples=own.examples[:1],
        )
        found.append(Found(info, own.concept))
    return found


def differences(
    train: Dataset,
    shifted: Dataset,
    tested: Tested,
    score: Callable[[list[str]], np.ndarray],
    models: tuple[Extractor, Extractor] | None,
    policy: DiagnosePolicy,
) -> list[Found]:
    """`find`, with whether each carries errors. `score` is the probe that was `tested`."""
    found = []
    for own in find(train.examples, shifted.examples, models, policy):
        gained, cue = own.info.after > own.info.before, own.signal
        carries = gathers(tested, own.present(shifted) == gained, policy)
        if carries is None and gained and isinstance(cue, Cue):  # nearly every row has it
            cut = Tested(shifted, score([cue.remove(text) for text in shifted.examples]))
            carries = (gain := cut.against(tested)).low > 0 and gain.value >= policy.small_fall
        found.append(replace(own, info=replace(own.info, carries_errors=carries)))
    return sorted(found, key=lambda own: (not own.info.reverses, not own.info.carries_errors))


def gathers(tested: Tested, changed: np.ndarray, policy: DiagnosePolicy) -> bool | None:
    """Whether the changed rows are placed worse than the other rows of their classes."""
    y = tested.labels.y
    if min(changed.sum(), (~changed).sum()) < 2 * stats.FEW_ROWS:
        return None
    table = np.nan_to_num(tested.contributions.reshape(len(y), -1), nan=0.5)
    placements = table[np.arange(len(y)), y] if table.shape[1] > 1 else table[:, 0]
    classes = [y == code for code in np.unique(y)[1:]]
    effect = stats.regress(placements, changed, *classes)[0]
    if np.isinf(effect.error):
        return None
    return effect.value <= -max(policy.small_fall, policy.gathers * effect.error)


def turned(shifted: Dataset, tested: Tested, found: Sequence[Found]) -> np.ndarray | None:
    """Placements, if the probe's answer is reversed wherever a new word reverses the text."""
    reversing = [own.present(shifted) for own in found if own.info.reverses]
    if not reversing or tested.scores.ndim > 1:
        return None
    where = np.any(reversing, axis=0)
    centre = np.median(tested.scores[where])
    return replace(
        tested, scores=np.where(where, centre - tested.scores, tested.scores)
    ).contributions


def reversal(cue: Cue, having: Sequence[str]) -> Cue | None:
    """The word of the cue, if any, that makes the texts `having` it say the opposite."""
    words = [] if cue.is_formatting else cue.text.split()[:MOST_WORDS]
    return next((own for word in words if _reverses(own := Cue("phrase", word), having)), None)


def _reverses(cue: Cue, having: Sequence[str]) -> bool:
    """Whether most texts contradict themselves without it."""
    texts = [text for text in having if len(text) <= SHORT][:PAIRS]
    if len(texts) < PAIRS / 2:
        return False
    return bool(np.median(entailment.infer([(t, cue.remove(t)) for t in texts]).contradicts) > 0.5)
