"""Chooses the latents to keep, from training rows and unlabelled shifted text alone."""

import random
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from interp_probe.analyses import doubts
from interp_probe.analyses.refits import Refits
from interp_probe.config import PruneSettings
from interp_probe.data.dataset import Part
from interp_probe.errors import InputError
from interp_probe.latents import stability, translate
from interp_probe.latents.explainer import Explainer, Explanation
from interp_probe.latents.file_ranker import FileRanker
from interp_probe.latents.interpreter import Judgement, Ranker
from interp_probe.latents.interpreters import Interpreters
from interp_probe.latents.llm_interpreter import LLMInterpreter
from interp_probe.model.extractor import Extractor
from interp_probe.probes.linear import column, columns, rank_latents
from interp_probe.shortcuts import edits, mining
from interp_probe.shortcuts.cues import CASES, Cue, without
from interp_probe.shortcuts.mining import CueRates
from interp_probe.shortcuts.verdicts import judge_cues
from interp_probe.support import stats

SHORTCUT_GAP = 0.4  # between a cue's rates in the two classes
EDITED_ROWS = 2000
MOVED = 0.15  # standard deviations by which a cue may shift a latent
DRIVEN = 1.0  # and those from which the latent stands for the cue
REFILL_ROUNDS = 3


@dataclass(frozen=True)
class Brief:
    """All that pruning may know beyond the training rows. It holds no label."""

    name: str
    description: str | None
    shift: str | None
    shifted_texts: Sequence[str]


@dataclass(frozen=True)
class Suspect:
    mined: CueRates
    judgement: Judgement


def open_ranker(settings: PruneSettings, interpreters: Interpreters) -> Ranker:
    if settings.ranker is None:
        return interpreters.main
    if Path(settings.ranker).expanduser().is_file():
        return FileRanker(Path(settings.ranker).expanduser())
    if not settings.ranker.startswith(("local", "anthropic/", "openai/", "exchange/")):
        raise InputError(
            f"There is no file {settings.ranker}. --ranker takes one, an LLM or `local`."
        )
    return interpreters.named(settings.ranker)


class Pruning:
    """Gathers the evidence on the top latents, and settles on those to keep."""

    def __init__(self, settings: PruneSettings, explainer: Explainer, train: Part, brief: Brief):
        self.settings = settings
        self.explainer = explainer
        self.extractor: Extractor = explainer.extractor
        self.train = train
        self.brief = brief
        self.ranker = open_ranker(settings, explainer.interpreters)
        self._check_options(brief)
        named = [self._named(text) for text in settings.ignore]
        self.own_translations = translate.read_translations(settings.translations)

        self.texts, self.own = explainer.texts(train.texts, brief.name)
        self.extractor.prepare_traces(self.texts)
        options = (settings.protocol, settings.seed, settings.keep)
        self.refits = Refits(self.latents(train.texts), train, *options)
        self.X, self.ranking, self.fit = self.refits.X, self.refits.ranking, self.refits.fit
        self.top = self.ranking[: settings.k]
        if not self.top:
            raise InputError("No latent fires on the training texts. Check the text column.")
        self.explanations: dict[int, Explanation] = {}
        self.judgements: dict[int, Judgement] = {}
        self.suspects = self._judge_top(named)
        self.cues = [suspect.mined.cue for suspect in self.suspects if suspect.judgement.spurious]
        order, self.dropped = self._bar()
        self.ranked = sorted(self.top, key=lambda i: -self.judgements[i].relevance)
        self.kept = self._refill(order)

        client = explainer.interpreters.main_client
        self.pairs = stability.make_pairs(
            train.texts, settings.language, self.own_translations, client
        )
        judged = list(self.explanations)
        scores = stability.stability(self.extractor, self.pairs, judged) if self.pairs else []
        self.stability = dict(zip(judged, scores, strict=False))
        self.shifted_firing = self._firing(brief.shifted_texts) if brief.shifted_texts else {}
        self._drop_doubtful()

    def latents(self, texts: Sequence[str]) -> Any:
        return self.extractor.latents(texts, self.settings.pool)

    def _check_options(self, brief: Brief) -> None:
        keep, drop = self.settings.keep, self.settings.drop
        if isinstance(self.ranker, LLMInterpreter) and not brief.description:
            raise InputError('An LLM cannot rank without knowing the task. Add --description "…".')
        if both := set(keep) & set(drop):
            raise InputError(f"Latent {min(both)} is in both --keep and --drop. Choose one.")
        self.extractor.check_latents([*keep, *drop])

    def _named(self, text: str) -> Suspect:
        texts = self.train.texts
        if text:
            cue = Cue("case", text) if text in CASES else mining.locate(text.strip() or text, texts)
            if any(map(cue.found, texts)):
                verdict = Judgement(0, True, "Named with --ignore.")
                return Suspect(mining.measure(cue, texts, self.train.y), verdict)
        raise InputError(
            f"No training text contains {text!r}. Give --ignore a word, phrase or mark as it is "
            f"written, or one of {list(CASES)}."
        )

    def _judge_top(self, named: list[Suspect]) -> list[Suspect]:
        """The ranker sees the latents and the cues that were not named, side by side."""
        cues = [suspect.mined.cue for suspect in named]
        rest = replace(self.train, texts=[without(text, cues) for text in self.train.texts])
        found = mining.mine(rest.texts, rest.y, SHORTCUT_GAP)
        local = self.explainer.interpreters.local
        opinions = self._judge(self.top, self.ranker, [] if self.ranker is local else found)
        verdicts = (
            judge_cues(found, rest, self.brief.description, local.encoder, opinions)
            if found
            else []
        )
        return [*named, *map(Suspect, found, verdicts)]

    def _judge(
        self, latents: list[int], ranker: Ranker, cues: Sequence[CueRates] = ()
    ) -> list[Judgement]:
        """Read and judge the latents. Return the judgements of the cues."""
        explanations = self.explainer.read(self.explainer.evidence(latents, self.texts, self.own))
        self.explanations |= dict(zip(latents, explanations, strict=True))
        signals = [
            self.explanations[i].signal(stats.auc(self.train.y, column(self.X, i))) for i in latents
        ]
        signals += [mined.signal(number) for number, mined in enumerate(cues, 1)]
        (judgements,) = ranker.judge([(signals, self.brief.description, self.brief.shift)])
        self.judgements |= dict(zip(latents, judgements, strict=False))
        return judgements[len(latents) :]

    def _firing(self, texts: Sequence[str]) -> dict[int, float]:
        shares = (columns(self.latents(texts), list(self.explanations)) != 0).mean(axis=0)
        return dict(zip(self.explanations, shares.tolist(), strict=True))

    def _bar(self) -> tuple[list[int], dict[int, str]]:
        """The latents that might be added, best first; and why each barred one must go."""
        barred = {i: "judged spurious" for i in self.top if self.judgements[i].spurious}
        order = self.ranking
        if self.cues:
            rows = self.train.first(EDITED_ROWS)
            clean = [without(text, self.cues) for text in rows.texts]
            order = rank_latents(self.latents(clean), rows.y).tolist()
            barred = dict.fromkeys(set(self.top) - set(order), "fires only with a cue") | barred
            for cue in self.cues:
                shifts = self._shifts(cue, rows.texts, clean)
                barred |= dict.fromkeys(np.flatnonzero(shifts > MOVED).tolist(), f"moved by {cue}")
                for latent in (i for i in self.top if shifts[i] > DRIVEN):
                    self.judgements[latent] = Judgement(0, True, f"It responds to {cue}.")
        barred |= dict.fromkeys(self.settings.drop, "named with --drop")
        dropped = {i: barred[i] for i in self.top if i in barred and i not in self.settings.keep}
        return [i for i in order if i not in barred], dropped

    def _shifts(self, cue: Cue, texts: list[str], clean: list[str]) -> np.ndarray:
        """How far the cue moves each latent, in the latent's own standard deviations."""
        marked = edits.with_cue(cue, texts, clean, random.Random(self.settings.seed))
        bare, cued = self.latents(clean), self.latents(marked)
        spread = np.sqrt(np.maximum(bare.multiply(bare).mean(axis=0) - bare.mean(axis=0) ** 2, 0))
        return np.asarray(np.abs((cued - bare).mean(axis=0)) / (spread + 1e-9))

    def _refill(self, order: list[int]) -> list[int]:
        """What is left, filled up with latents from further down that pass judgement."""
        by_hand = isinstance(self.ranker, FileRanker)  # it has ranked the top ones, and no others
        if unread := [i for i in self.settings.keep if i not in self.explanations]:
            self._judge(unread, self.explainer.interpreters.local if by_hand else self.ranker)
        kept = [i for i in self.ranked if i not in self.dropped] + unread
        for _ in range(0 if by_hand else REFILL_ROUNDS):
            new = [i for i in order if i not in self.explanations][
                : max(len(self.top) - len(kept), 0)
            ]
            if not new:
                break
            self._judge(new, self.ranker)
            kept += filter(self._passes, new)
        if not kept:
            ((why, _),) = Counter(self.dropped.values()).most_common(1)
            raise InputError(
                f"Every latent was dropped ({why}), and none further down can take their place, so "
                "there is no probe. Raise --k, give --keep, or rule out less."
            )
        return kept

    def _passes(self, latent: int) -> bool:
        """A latent that only marks formatting is not brought in, unless it is vouched for."""
        judgement, rule = self.judgements[latent], self.explanations[latent].rule
        return not judgement.spurious and (judgement.known or rule.formatting_share <= 0.5)

    def _drop_doubtful(self) -> None:
        def doubt(latent: int) -> str | None:
            fires = column(self.X, latent) != 0
            most = max(fires[self.train.y == label].mean() for label in (0, 1))
            return doubts.doubt(self.stability.get(latent), most, self.shifted_firing.get(latent))

        found = {latent: doubt(latent) for latent in self.kept}
        leaving = doubts.spare(
            self.kept, found, self.settings.keep, lambda some: self.refits.validate(some).val_auc
        )
        self.dropped |= {i: f"{found[i]}, and not needed" for i in leaving}
        self.kept = [i for i in self.kept if i not in leaving]
