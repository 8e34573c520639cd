"""Tells a shortcut from the task itself, by what is left when the cue is cut out of the texts.

Take a shortcut out, and the rest of the text still carries the label and the task's meaning. Take
the task out, and it does not. A cue is spurious only on such evidence; doubt keeps it.
"""

import math
import random
import re
from collections.abc import Sequence
from functools import cached_property

import numpy as np

from interp_probe.data.dataset import Dataset
from interp_probe.latents.interpreter import Judgement
from interp_probe.latents.likeness import embed, likeness
from interp_probe.model.extractor import Extractor
from interp_probe.policies import CuePolicy
from interp_probe.probes.kept import fit_once
from interp_probe.probes.linear import LogisticProbe
from interp_probe.shortcuts import edits
from interp_probe.shortcuts.cues import Cue, without
from interp_probe.shortcuts.mining import CueRates
from interp_probe.shortcuts.zero_shot import log_odds, polarity
from interp_probe.support import stats

CLASS_ROWS = 500  # of each class, for the probe on the rest of the text
READ_ROWS = 48  # of each class, for the NLI model
NEIGHBOURS = 2  # words on each side of a cue


def decide(cue: CueEvidence, policy: CuePolicy, opinion: Judgement | None = None) -> Judgement:
    """`opinion` is an LLM's or a person's. It stands, unless the cue is all that there is."""

    def unknown(reason: str) -> Judgement:
        return Judgement(0.3, False, reason, known=False)

    if opinion and not opinion.spurious:
        return opinion
    if not opinion and cue.likeness >= policy.related:
        return Judgement(0.8, False, f"It is close to the task (similarity {cue.likeness:.2f}).")
    if not opinion and not cue.described and not cue.is_formatting:
        return unknown("There is no --description to judge it by.")
    if not opinion and cue.moves_meaning:
        return Judgement(0.8, False, "It changes whether a text fits the description.")
    if not opinion and cue.polarity >= policy.polar_cue:
        return Judgement(0.8, False, "On its own, it points to one class of the described task.")
    if not cue.rest_predicts:
        return unknown("Without it the text does not predict the label, so it may be the task.")
    if opinion:
        return opinion
    if cue.is_named:
        return unknown("The description uses it.")
    if cue.exceptions_hold:
        return Judgement(
            0, True, "Where it points to the wrong class, the rest of the text fits the label."
        )
    if not cue.described:
        return unknown("Too few rows go against it, and there is no --description to judge it by.")
    if not (cue.beside_task or cue.likeness >= policy.near or cue.drift >= policy.drift):
        if cue.rest_has_meaning:
            return Judgement(
                0,
                True,
                "Without it the text still predicts the label, and still fits the description.",
            )
        if cue.likeness < policy.faint and cue.stands_apart:
            return Judgement(
                0,
                True,
                "Nothing ties it to the description, and other parts of the text predict the "
                "label.",
            )
    return unknown("Too few rows go against it, and it may be part of what is described.")


def _is_the_task(cue: CueEvidence, policy: CuePolicy) -> bool:
    return cue.likeness >= policy.related or cue.moves_meaning


def judge_cues(
    found: Sequence[CueRates],
    rows: Dataset,
    task: str | None,
    encoder: Extractor,
    policy: CuePolicy,
    opinions: Sequence[Judgement] | None = None,
    use_nli: bool = True,
) -> list[Judgement]:
    """Each spurious cue stays out for the later ones, so that what is left still has the label."""
    rows = rows.each_class(CLASS_ROWS)
    alone = [CueEvidence(mined, [], found, rows, task, encoder, policy, use_nli) for mined in found]
    own = [] if opinions else [each.cue for each in alone if _is_the_task(each, policy)]
    judged: list[Judgement] = []
    gone: list[Cue] = []
    for number, mined in enumerate(found):
        evidence = CueEvidence(mined, gone.copy(), found, rows, task, encoder, policy, use_nli)
        # A word, or a mark in the same place, may be only the other face of the task's own cue.
        evidence.beside_task = any(
            not mined.cue.is_formatting or cue.kind == mined.cue.kind != "phrase" for cue in own
        )
        judged.append(decide(evidence, policy, opinions[number] if opinions else None))
        gone += [mined.cue] * judged[-1].spurious
    return judged


def judge_classes(
    found: Sequence[CueRates],
    rows: Dataset,
    task: str | None,
    encoder: Extractor,
    policy: CuePolicy,
    opinions: Sequence[Judgement] = (),
) -> list[Judgement]:
    """`judge_cues` for each class against the rest.

    Among many classes, a description is not true of one of them, so it cannot be entailed. It is
    read with the class's name in its place.
    """
    judged: dict[int, Judgement] = {}
    many = len(rows.contrasts) > 1
    for place, contrast in enumerate(rows.contrasts):
        if own := [i for i, rates in enumerate(found) if rates.contrast == place]:
            about = f"{task} This is {contrast.name}." if task and many else task
            said = [opinions[i] for i in own] if opinions else None
            options = (about, encoder, policy, said, not many)
            verdicts = judge_cues([found[i] for i in own], rows.divided(contrast), *options)
            judged |= dict(zip(own, verdicts, strict=True))
    return [judged[i] for i in range(len(found))]


class CueEvidence:
    """The evidence on one cue, gathered as it is asked for."""

    def __init__(
        self,
        mined: CueRates,
        gone: list[Cue],
        found: Sequence[CueRates],
        rows: Dataset,
        task: str | None,
        encoder: Extractor,
        policy: CuePolicy,
        use_nli: bool,
    ):
        self.cue, self.favoured = mined.cue, int(mined.auc > 0.5)
        self.gone, self.found, self.rows = gone, found, rows
        self.others = [each.cue for each in found]
        self.task, self.encoder, self.use_nli = task or "", encoder, use_nli
        self.described, self.is_formatting = bool(task), mined.cue.is_formatting
        self.policy, self.beside_task = policy, False
        self.sample = rows.each_class(READ_ROWS)

    @cached_property
    def likeness(self) -> float:
        return likeness(self.encoder, self.task, [self.cue.text])[0] if self.task else 0

    @property
    def is_named(self) -> bool:
        alone = rf"(?<![^\s\"'`(]){re.escape(self.cue.text)}(?![^\s\"'`).,])"
        return bool(self.cue.text.strip() and re.search(alone, self.task, re.IGNORECASE))

    @property
    def rest_predicts(self) -> bool:
        """Among the rows that had the cue: it may be only one of several ways to say the task."""
        had = (self.rows.y != self.favoured) | self.cue.present(self.rows.examples)
        own = self._placements[had & (self.rows.y == self.favoured)]
        return _above_chance(own, 3, others=int(np.sum(self.rows.y != self.favoured)))

    @property
    def exceptions_hold(self) -> bool:
        """Whether rows go against the cue both ways, and their other words fit their labels."""
        favoured, has = self.rows.y == self.favoured, self.cue.present(self.rows.examples)
        return all(
            _above_chance(self._placements[against], 1.5, others=int(others.sum()))
            for against, others in ((has & ~favoured, favoured), (~has & favoured, ~favoured))
        )

    @property
    def polarity(self) -> float:
        if self.is_formatting or not (self.task and self.use_nli):
            return 0
        return (2 * self.favoured - 1) * polarity({self.cue.text: 1}, self.task)

    @property
    def moves_meaning(self) -> bool:
        if not (self.task and self.use_nli):
            return False
        bare, marked = map(self._entailed, self._edited)
        return self._towards(marked - bare) >= max(
            self.policy.least_move, self.policy.least_share * self._gap(bare)
        )

    @property
    def drift(self) -> float:
        bare, marked = map(self._cosines, self._edited)
        return self._towards(marked - bare)

    @property
    def rest_has_meaning(self) -> bool:
        """Whether the description alone, zero-shot, sorts the texts by their labels."""
        # "Went" must not be condemned by a meaning that only "will go" carries.
        cues = [*self.gone, self.cue] if self.is_formatting else self.others
        rest = [without(text, cues) for text in self.sample.examples]
        readers = [
            (self._cosines, self.policy.cosine_gap),
            (self._entailed, self.policy.log_odds_gap),
        ][: 1 + self.use_nli]
        return any(
            self._gap(scores := read(rest)) >= least
            and stats.beats_chance(self.sample.y, scores, 0.01)
            for read, least in readers
        )

    @property
    def stands_apart(self) -> bool:
        """Whether it alone gives the label away, in texts that predict the label far from it.

        The words round each cue go too. Every row loses some, so that the holes tell nothing.
        """
        if any(
            mined.gap >= self.policy.gives_away for mined in self.found if mined.cue != self.cue
        ):
            return False
        rng, cues = random.Random(0), self.others
        far = []
        for text in self.rows.examples:
            for cue in cues:
                spans = cue.spans(marked := text if cue.found(text) else cue.insert(text, rng))
                before, after = (
                    (marked[: spans[0][0]], marked[spans[-1][1] :]) if spans else ("", "")
                )
                kept = before.split()[:-NEIGHBOURS] + after.split()[NEIGHBOURS:]
                text = " ".join(kept) if spans else cue.remove(text)
            far.append(text)
        return self._predicts(far).mean() >= self.policy.far_auc

    @cached_property
    def _placements(self) -> np.ndarray:
        return self._predicts(
            [without(text, [*self.gone, self.cue]) for text in self.rows.examples]
        )

    def _predicts(self, texts: list[str]) -> np.ndarray:
        """Each row's placement while held out, by a probe on these forms of the texts."""
        X = embed(self.encoder, texts)
        found = fit_once(LogisticProbe(), X, self.rows).contributions
        return np.full(len(X), 0.5) if found is None else found

    @cached_property
    def _edited(self) -> tuple[list[str], list[str]]:
        texts = [without(text, self.gone) for text in self.sample.examples]
        bare = [self.cue.remove(text) for text in texts]
        return bare, edits.with_cue(self.cue, texts, bare, random.Random(0))

    def _gap(self, scores: np.ndarray) -> float:
        return float(scores[self.sample.y == 1].mean() - scores[self.sample.y == 0].mean())

    def _towards(self, changes: np.ndarray) -> float:
        """The mean change, counted towards the class that the cue goes with."""
        return float(changes.mean() * (2 * self.favoured - 1))

    def _cosines(self, texts: list[str]) -> np.ndarray:
        vectors = embed(self.encoder, [self.task, *texts])
        return np.asarray(vectors[1:] @ vectors[0])

    def _entailed(self, texts: list[str]) -> np.ndarray:
        return log_odds(texts, self.task)


def _above_chance(placements: np.ndarray, errors: float, others: int) -> bool:
    """By so many of the standard errors that an AUC has under chance."""
    if not len(placements):
        return False
    return bool(
        placements.mean() - 0.5 > errors * math.sqrt((1 / len(placements) + 1 / others) / 12)
    )
