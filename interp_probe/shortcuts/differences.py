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
from interp_probe.shortcuts.concepts import Space
from interp_probe.shortcuts.cues import Cue
from interp_probe.support import stats

MOST_ROWS, MOST_CUES, MOST_WORDS = 600, 6, 4
PAIRS = 16  # that the NLI model reads, of a text with a word and without it
SHORT = 300  # characters: in a longer text, one word reverses too little to be seen


@dataclass(frozen=True)
class Found:
    info: Change
    present: np.ndarray  # in each shifted row
    cue: Cue | None = None


def differences(
    train: Dataset,
    shifted: Dataset,
    tested: Tested,
    score: Callable[[list[str]], np.ndarray],
    models: tuple[Extractor, Extractor] | None,
    policy: DiagnosePolicy,
) -> list[Found]:
    """Whatever tells the two sets apart, as if that were the label.

    `score` is the probe that was `tested` on the shifted rows. `models` are an encoder and
    the probed one; with none, as for another language, words are only counted.

    """
    sides = [own.take(spread(len(own), MOST_ROWS)).examples for own in (train, shifted)]
    both = Dataset.build(sum(sides, []), Labels.of(np.repeat([0, 1], list(map(len, sides)))))
    found = []
    for mined in mining.mine(both.examples, both.y, policy.change_gap, MOST_CUES):
        gained = mined.auc > 0.5
        having = [text for text in sides[gained] if mined.cue.found(text)]
        words = [Cue("phrase", word) for word in mined.cue.text.split()[:MOST_WORDS]]
        readable = gained and models and not mined.cue.is_formatting
        reversing = next((own for own in words if readable and _reverses(own, having)), None)
        cue = reversing or mined.cue
        before, after = mining.measure(cue, both.examples, both.y).rates
        present = cue.present(shifted.examples)
        carries = gathers(tested, present == (after > before), policy)
        if carries is None and after > before:  # nearly every row has it, so it is cut out
            cut = Tested(shifted, score([cue.remove(text) for text in shifted.examples]))
            carries = (gain := cut.against(tested)).low > 0 and gain.value >= policy.small_fall
        info = Change(
            name=str(cue),
            kind="cue",
            before=before,
            after=after,
            carries_errors=carries,
            reverses=bool(reversing),
            examples=[concept_search.clip(min(having[:PAIRS], key=len))],
        )
        found.append(Found(info, present, cue))
    cues = [own.cue for own in found if own.cue and own.cue.kind != "case"]
    for own in concept_search.find(Space(both, *models), policy, cues) if models else []:
        present, (before, after) = own.concept.present(shifted), own.rates
        info = Change(
            name=own.concept.name,
            kind="concept",
            before=before,
            after=after,
            carries_errors=gathers(tested, present == (after > before), policy),
            examples=own.examples[:1],
        )
        found.append(Found(info, present))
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


def turned(tested: Tested, found: Sequence[Found]) -> np.ndarray | None:
    """Placements, if the probe's answer is reversed wherever a new word reverses the text."""
    reversing = [own.present for own in found if own.info.reverses]
    if not reversing or tested.scores.ndim > 1:
        return None
    where = np.any(reversing, axis=0)
    centre = np.median(tested.scores[where])
    return replace(
        tested, scores=np.where(where, centre - tested.scores, tested.scores)
    ).contributions


def _reverses(cue: Cue, having: Sequence[str]) -> bool:
    """Whether most texts contradict themselves without it."""
    texts = [text for text in having if len(text) <= SHORT][:PAIRS]
    if len(texts) < PAIRS / 2:
        return False
    return bool(np.median(entailment.infer([(t, cue.remove(t)) for t in texts]).contradicts) > 0.5)
