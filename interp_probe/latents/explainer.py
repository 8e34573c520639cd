"""Reads latents from start to finish: examples, a description, and the score that it earns."""

import random
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from interp_probe.config import ReadingSettings
from interp_probe.data import corpus
from interp_probe.data.files import load_texts
from interp_probe.errors import InputError
from interp_probe.latents import neuronpedia, rules
from interp_probe.latents.evidence import Evidence
from interp_probe.latents.interpreter import Signal
from interp_probe.latents.interpreters import Voices
from interp_probe.latents.revise import revise
from interp_probe.latents.score import Description, Question, is_reliable
from interp_probe.model.extractor import Workbench
from interp_probe.model.trace import Trace

FIRING_QUANTILE = 0.97
MOST_TASK_TEXTS = 2000
MOST_CORPUS_TEXTS = 20_000


@dataclass
class Reading:
    evidence: Evidence
    description: Description
    scores: dict[str, Any] = field(default_factory=dict)
    extras: dict[str, Any] = field(default_factory=dict)

    @property
    def score(self) -> float | None:
        return self.scores["detection"]["value"] if "detection" in self.scores else None

    @property
    def unreliable(self) -> bool:
        return not is_reliable(self.scores)

    @cached_property
    def rule(self) -> rules.Rule:
        return self.description.rule or rules.learn(self.evidence)

    def signal(self, auc: float) -> Signal:
        examples = [example.marked for example in self.evidence.firing[:3]]
        key, text = f"latent_{self.evidence.latent}", self.description.text
        return Signal(key, text, self.rule, examples, self.score, self.unreliable, auc)

    def to_record(self) -> dict[str, Any]:
        return {
            "id": self.evidence.latent,
            "description": self.description.text,
            "failure": self.description.failure,
            "dead": self.evidence.dead,
            "score": self.score,
            "unreliable": self.unreliable,
            "scores": self.scores,
            "peak": self.evidence.peak,
            "views": self.evidence.views(),
            **self.extras,
        }


class Reader:
    def __init__(self, bench: Workbench, voices: Voices, settings: ReadingSettings, seed: int):
        self.bench = bench
        self.voices = voices
        self.settings = settings
        self.seed = seed
        self.direction: tuple[np.ndarray, float] | None = None  # of the dense probe, and its zero
        self._corpus = None if settings.corpus is None else self._read_corpus()
        if settings.agent:
            voices.need_llm("--agent")
        if settings.neuronpedia and not bench.neuronpedia_id:
            raise InputError("Neuronpedia does not host this SAE. Leave out --neuronpedia.")

    def texts(self, task_texts: Sequence[str], task: str | None) -> tuple[list[str], int]:
        """The task's distinct texts and then the background's, with the number of the former."""
        own = list(dict.fromkeys(task_texts))[:MOST_TASK_TEXTS]
        background = self._corpus or corpus.background(task, self.seed)
        return list(dict.fromkeys(own + background)), len(own)

    def evidence(self, latents: Sequence[int], texts: list[str], own: int) -> list[Evidence]:
        traces = self.bench.traces(texts, latents)
        return [
            Evidence(i, trace, own, self.seed) for i, trace in zip(latents, traces, strict=True)
        ]

    def along(
        self, direction: np.ndarray, texts: list[str], own: int
    ) -> tuple[Evidence, tuple[np.ndarray, float]]:
        """A direction has no zero, so it is said to fire on its top tokens."""
        unit = (direction / (np.linalg.norm(direction) or 1)).astype(np.float32)
        zero = float(np.quantile(self.bench.projection(texts, unit).values, FIRING_QUANTILE))
        trace = self.bench.projection(texts, unit, zero)
        return Evidence("dense", trace, own, self.seed), (unit, zero)

    def read(self, latents: Sequence[Evidence]) -> list[Reading]:
        """A dead latent is marked, and costs no call."""
        readings = [Reading(e, Description(None, failure="it never fires")) for e in latents]
        alive = [reading for reading in readings if not reading.evidence.dead]
        self._look_up([reading for reading in alive if isinstance(reading.evidence.latent, int)])
        evidence = [reading.evidence for reading in alive]
        promoted = [reading.extras.get("promoted", []) for reading in alive]
        descriptions = self.voices.main.describe(evidence, promoted)
        if self.settings.agent:
            revised = revise(self.voices.need_llm("--agent"), evidence, descriptions, self._trace)
            descriptions = [description for description, _ in revised]
            for reading, (_, story) in zip(alive, revised, strict=True):
                reading.extras["agent"] = story
        for reading, description in zip(alive, descriptions, strict=True):
            reading.description = description
        self._score([reading for reading in alive if reading.description.text])
        return readings

    def _read_corpus(self) -> list[str]:
        texts = load_texts(self.settings.corpus)
        many = len(texts) > MOST_CORPUS_TEXTS
        return random.Random(self.seed).sample(texts, MOST_CORPUS_TEXTS) if many else texts

    def _look_up(self, readings: list[Reading]) -> None:
        ids = [int(reading.evidence.latent) for reading in readings]
        if not ids:
            return
        for reading, tokens in zip(readings, self.bench.promoted(ids), strict=True):
            reading.extras["promoted"] = tokens
        if self.settings.neuronpedia and self.bench.neuronpedia_id:
            hosted = neuronpedia.look_up(self.bench.neuronpedia_id, ids)
            for reading, entry in zip(readings, hosted, strict=True):
                reading.extras["neuronpedia"] = entry

    def _score(self, readings: list[Reading]) -> None:
        # The floor: what another latent's description earns on the same examples.
        order = random.Random(self.seed).sample(readings, len(readings))
        others = [reading.description for reading in order[1:] + order[:1]]
        if len(order) == 1:
            others = [self._stranger(order[0].evidence)]
        asked = []
        for reading, other in zip(order, others, strict=True):
            if quiz := reading.evidence.quiz("test"):
                asked.append((reading, False, Question("detect", reading.description, quiz)))
                asked.append((reading, False, Question("fuzz", reading.description, quiz)))
                asked.append((reading, True, Question("detect", other, quiz)))
        answers = self.voices.main.answer([question for _, _, question in asked])
        for (reading, is_floor, question), said in zip(asked, answers, strict=True):
            marks = question.mark(said)
            reading.scores |= {"floor": marks["detection"]} if is_floor and marks else marks

    def _stranger(self, evidence: Evidence) -> Description:
        """A description of some random latent, for when the run has no second one."""
        texts, rng = evidence.trace.texts, random.Random(self.seed)
        if self.bench.source:
            ids = rng.sample(range(self.bench.width), min(self.bench.width, 16))
            others = self.evidence([i for i in ids if i != evidence.latent], texts, 0)
        else:  # with no SAE, a random direction stands in
            width = self.bench.dense(texts[:1]).shape[1]
            others = [
                self.along(np.random.default_rng(self.seed).normal(size=(width,)), texts, 0)[0]
            ]
        rule = rules.learn(max(others, key=lambda other: other.peak, default=evidence))
        return Description(str(rule), rule)

    def _trace(self, evidence: Evidence, texts: list[str]) -> Trace:
        if isinstance(evidence.latent, int):
            return self.bench.traces(texts, [evidence.latent])[0]
        assert self.direction is not None
        return self.bench.projection(texts, *self.direction)
