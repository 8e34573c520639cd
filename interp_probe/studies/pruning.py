"""Chooses the latents to keep, from training rows and unlabelled shifted text alone."""

import random
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from interp_probe import evaluate, stats
from interp_probe.config import PruneSettings
from interp_probe.data.task import Part
from interp_probe.errors import InputError
from interp_probe.interpret import edits, mining, stability, translate
from interp_probe.interpret.cues import CASES, Cue, without
from interp_probe.interpret.file_ranker import FileRanker
from interp_probe.interpret.interpreter import Judgement, Ranker
from interp_probe.interpret.llm_interpreter import LLMInterpreter
from interp_probe.interpret.mining import Mined
from interp_probe.interpret.reader import Reader, Reading
from interp_probe.interpret.voices import Voices
from interp_probe.probes.linear import SparseProbe, column, columns, rank_latents
from interp_probe.workbench import Workbench

SHORTCUT_GAP = 0.4  # between a cue's rates in the two classes
EDITED_ROWS = 2000
MOVED = 0.15  # standard deviations by which a cue may shift a latent
FREE_TO_DROP = 0.004  # the validation AUC that doubts alone may cost
UNSTABLE = 0.2
SURGE = 0.25  # more of the shifted rows than of either class


@dataclass(frozen=True)
class Brief:
    """All that pruning may know beyond the training rows. It holds no label."""

    name: str
    description: str | None
    shift: str | None
    shifted_texts: Sequence[str]


@dataclass(frozen=True)
class Suspect:
    mined: Mined
    judgement: Judgement


def open_ranker(settings: PruneSettings, voices: Voices) -> Ranker:
    if settings.ranker is None:
        return voices.main
    if Path(settings.ranker).expanduser().is_file():
        return FileRanker(Path(settings.ranker).expanduser())
    if not settings.ranker.startswith(("local", "anthropic/", "openai/", "exchange/")):
        raise InputError(
            f"There is no file {settings.ranker}. --ranker takes one, an LLM or `local`."
        )
    return voices.named(settings.ranker)


class Pruning:
    """Gathers the evidence on the top latents, and settles on those to keep."""

    def __init__(self, settings: PruneSettings, reader: Reader, train: Part, brief: Brief):
        self.settings = settings
        self.bench: Workbench = reader.bench
        self.train = train
        self.ranker = open_ranker(settings, reader.voices)
        self._fits: dict[tuple[int, ...], evaluate.Fitted] = {}
        self._check_options(brief)
        named = [self._named(text) for text in settings.ignore]
        self.own_translations = translate.read_translations(settings.translations)

        self.texts, self.own = reader.texts(train.texts, brief.name)
        self.bench.prepare_traces(self.texts)
        X = self.latents(train.texts)
        self.X = X.tocsc()  # it is read a few latents at a time
        self.ranking: list[int] = rank_latents(X, train.y).tolist()
        self.top = self.ranking[: settings.k]
        if not self.top:
            raise InputError("No latent fires on the training texts. Check the text column.")
        readings = reader.read(reader.evidence(self.top, self.texts, self.own))
        self.readings: dict[int, Reading] = dict(zip(self.top, readings, strict=True))
        self.judgements, self.suspects = self._judge(named, brief)
        self.ranked = sorted(self.top, key=lambda i: -self.judgements[i].relevance)

        client = reader.voices.main_client
        self.pairs = stability.make_pairs(
            train.texts, settings.language, self.own_translations, client
        )
        scores = stability.stability(self.bench, self.pairs, self.top) if self.pairs else []
        self.stability = dict(zip(self.top, scores, strict=False))
        self.shifted_firing = self._firing(brief.shifted_texts) if brief.shifted_texts else {}

        kept, self.dropped = self.drop_and_refill(self.cues)
        self.kept = self._drop_doubtful(kept)

    @cached_property
    def cues(self) -> list[Cue]:
        """Those that the probe must not use."""
        return [suspect.mined.cue for suspect in self.suspects if suspect.judgement.spurious]

    def latents(self, texts: Sequence[str]) -> Any:
        return self.bench.latents(texts, self.settings.pool)

    def fit(self, latents: Sequence[int]) -> evaluate.Fitted:
        key = tuple(sorted(latents))
        if key not in self._fits:
            probe = SparseProbe(len(key), latents=list(key))
            options = (self.settings.protocol, self.settings.seed)
            self._fits[key] = evaluate.fit(probe, self.X, self.train.y, *options)
        return self._fits[key]

    def _check_options(self, brief: Brief) -> None:
        keep, drop = self.settings.keep, self.settings.drop
        if isinstance(self.ranker, LLMInterpreter) and not brief.description:
            raise InputError('An LLM cannot rank without knowing the task. Add --description "…".')
        if both := set(keep) & set(drop):
            raise InputError(f"Latent {min(both)} is in both --keep and --drop. Choose one.")
        self.bench.check_latents([*keep, *drop])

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

    def _judge(
        self, named: list[Suspect], brief: Brief
    ) -> tuple[dict[int, Judgement], list[Suspect]]:
        """The ranker sees the latents and the cues that were not named, side by side."""
        y = self.train.y
        rest = [
            without(text, [suspect.mined.cue for suspect in named]) for text in self.train.texts
        ]
        found = mining.mine(rest, y, SHORTCUT_GAP)
        signals = [self.readings[i].signal(stats.auc(y, column(self.X, i))) for i in self.top]
        signals += [mined.signal(number) for number, mined in enumerate(found, 1)]
        (judgements,) = self.ranker.judge([(signals, brief.description, brief.shift)])
        suspects = map(Suspect, found, judgements[len(self.top) :])
        return dict(zip(self.top, judgements, strict=False)), [*named, *suspects]

    def _firing(self, texts: Sequence[str]) -> dict[int, float]:
        shares = (columns(self.latents(texts), self.top) != 0).mean(axis=0)
        return dict(zip(self.top, shares.tolist(), strict=True))

    def drop_and_refill(self, cues: Sequence[Cue]) -> tuple[list[int], dict[int, str]]:
        """What is left, and why each other latent went, whatever that costs in validation AUC."""
        barred = dict.fromkeys(self.settings.drop, "named with --drop")
        if self.ranker.name != "local":  # its verdicts are too rough to act on alone
            barred |= {i: "judged spurious" for i in self.top if self.judgements[i].spurious}
        order = self.ranking
        if cues:
            rows = self.train.first(EDITED_ROWS)
            clean = [without(text, cues) for text in rows.texts]
            order = rank_latents(self.latents(clean), rows.y).tolist()
            alive = set(order)
            barred = {i: "fires only with a cue" for i in self.top if i not in alive} | barred
            for cue in cues:
                barred |= dict.fromkeys(self._moved_by(cue, rows.texts, clean), f"moved by {cue}")
        for latent in self.settings.keep:
            barred.pop(latent, None)
        allowed = (i for i in [*self.ranked, *order] if i not in barred)
        size = max(len(self.top), len({*self.settings.keep, *self.top} - barred.keys()))
        kept = list(dict.fromkeys([*self.settings.keep, *allowed]))[:size]
        kept = kept or self.ranked[:1]
        return kept, {i: barred[i] for i in self.top if i not in kept}

    def _moved_by(self, cue: Cue, texts: list[str], clean: list[str]) -> list[int]:
        marked = edits.with_cue(cue, texts, clean, random.Random(self.settings.seed))
        bare, cued = self.latents(clean), self.latents(marked)
        shift = np.abs((cued - bare).mean(axis=0))
        spread = np.sqrt(np.maximum(bare.multiply(bare).mean(axis=0) - bare.mean(axis=0) ** 2, 0))
        return list(np.flatnonzero(shift > MOVED * spread).tolist())

    def _drop_doubtful(self, kept: list[int]) -> list[int]:
        """Drop the lowest-ranked doubtful latents, as many as validation can spare."""
        _, *open_to_doubt = [i for i in kept if i not in self.settings.keep] or kept[:1]
        doubts = {i: doubt for i in open_to_doubt if (doubt := self._doubt(i))}
        leaving, before = list(doubts), self.fit(kept).val_auc
        while leaving and before is not None:
            rest = [i for i in kept if i not in leaving]
            if (self.fit(rest).val_auc or 0) >= before - FREE_TO_DROP:
                self.dropped |= {i: f"{doubts[i]}, and not needed" for i in leaving}
                return rest
            leaving = leaving[(len(leaving) + 1) // 2 :]
        return kept

    def _doubt(self, latent: int) -> str | None:
        if latent not in self.judgements:
            return None
        if self.judgements[latent].spurious:
            return "judged spurious"
        if (steady := self.stability.get(latent)) is not None and steady < UNSTABLE:
            return "unstable in other words"
        most = max(np.mean(column(self.X, latent)[self.train.y == label] != 0) for label in (0, 1))
        surges = self.shifted_firing.get(latent, 0) > most + SURGE
        return "fires far more under shift" if surges else None
