"""Explains latents from start to finish: examples, a description, and the score that it earns."""

import random
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial

import numpy as np

from interp_probe.config import ReadingSettings
from interp_probe.data import corpus
from interp_probe.data.files import load_texts
from interp_probe.errors import InputError
from interp_probe.latents import neuronpedia, rules
from interp_probe.latents.evidence import Evidence
from interp_probe.latents.interpreter import Signal
from interp_probe.latents.interpreters import Interpreters
from interp_probe.latents.revise import revise
from interp_probe.latents.score import Description, Question, is_reliable
from interp_probe.model.extractor import Extractor
from interp_probe.model.trace import Trace
from interp_probe.policies import DescriptionPolicy
from interp_probe.results.base import Score
from interp_probe.results.latents import Card, Hosted, Revision

FIRING_QUANTILE = 0.97
MOST_TASK_TEXTS = 2000
MOST_CORPUS_TEXTS = 20_000


@dataclass
class Explanation:
    evidence: Evidence
    description: Description
    policy: DescriptionPolicy
    scores: dict[str, Score] = field(default_factory=dict)
    promoted: list[str] = field(default_factory=list)
    hosted: Hosted | None = None
    revision: Revision | None = None

    @property
    def score(self) -> float | None:
        return self.scores["detection"].value if "detection" in self.scores else None

    @property
    def unreliable(self) -> bool:
        return not is_reliable(self.scores, self.policy)

    @cached_property
    def rule(self) -> rules.Rule:
        return self.description.rule or rules.learn(self.evidence)

    def signal(self, auc: float, contrast: str | None = None) -> Signal:
        examples = [example.marked for example in self.evidence.firing[:3]]
        key, text = f"latent_{self.evidence.latent}", self.description.text
        return Signal(
            key, text, self.rule, examples, self.score, self.unreliable, auc, False, contrast
        )

    @property
    def card(self) -> Card:
        return Card(
            id=self.evidence.latent,
            description=self.description.text,
            failure=self.description.failure,
            dead=self.evidence.dead,
            score=self.score,
            unreliable=self.unreliable,
            scores=self.scores,
            peak=self.evidence.peak,
            views=self.evidence.views(self.rule.fits_marks),
            promoted=self.promoted,
            neuronpedia=self.hosted,
            agent=self.revision,
        )


class Explainer:
    def __init__(
        self,
        extractor: Extractor,
        interpreters: Interpreters,
        settings: ReadingSettings,
        seed: int,
        policy: DescriptionPolicy,
    ):
        self.extractor = extractor
        self.interpreters = interpreters
        self.settings = settings
        self.seed = seed
        self.policy = policy
        self._corpus = None if settings.corpus is None else self._read_corpus()
        if settings.agent:
            interpreters.need_llm("--agent")
        if settings.neuronpedia and not extractor.neuronpedia_id:
            raise InputError("Neuronpedia does not host this SAE. Leave out --neuronpedia.")

    def texts(self, task_texts: Sequence[str], task: str | None) -> tuple[list[str], int]:
        """The task's distinct texts and then the background's, with the number of the former."""
        own = list(dict.fromkeys(task_texts))[:MOST_TASK_TEXTS]
        background = self._corpus or corpus.background(task, self.seed, len(own))
        return list(dict.fromkeys(own + background)), len(own)

    def evidence(self, latents: Sequence[int], texts: Sequence[str], own: int) -> list[Evidence]:
        def tracer(latent: int, some: Sequence[str]) -> Trace:
            return self.extractor.traces(some, [latent])[0]

        traces = zip(latents, self.extractor.traces(texts, latents), strict=True)
        return [Evidence(i, partial(tracer, i), texts, own, self.seed, t) for i, t in traces]

    def along(self, direction: np.ndarray, texts: Sequence[str], own: int) -> Evidence:
        """A direction has no zero, so it is said to fire on its top tokens."""
        unit = (direction / (np.linalg.norm(direction) or 1)).astype(np.float32)
        zero = float(np.quantile(self.extractor.projection(texts, unit).values, FIRING_QUANTILE))
        tracer = partial(self.extractor.projection, direction=unit, zero=zero)
        return Evidence("dense", tracer, texts, own, self.seed)

    def explain(self, latents: Sequence[Evidence]) -> list[Explanation]:
        """A dead latent is marked, and costs no call."""
        silent = Description(None, failure="it never fires")
        explanations = [Explanation(evidence, silent, self.policy) for evidence in latents]
        alive = [own for own in explanations if not own.evidence.dead]
        self._look_up([own for own in alive if isinstance(own.evidence.latent, int)])
        evidence = [own.evidence for own in alive]
        descriptions = self.interpreters.main.describe(evidence, [own.promoted for own in alive])
        revised: list[tuple[Description, Revision | None]] = [(d, None) for d in descriptions]
        if self.settings.agent:
            revised = revise(self.interpreters.need_llm("--agent"), evidence, descriptions)
        for own, outcome in zip(alive, revised, strict=True):
            own.description, own.revision = outcome
        self._score([own for own in alive if own.description.text])
        return explanations

    def _read_corpus(self) -> list[str]:
        texts = load_texts(self.settings.corpus)
        many = len(texts) > MOST_CORPUS_TEXTS
        return random.Random(self.seed).sample(texts, MOST_CORPUS_TEXTS) if many else texts

    def _look_up(self, explanations: list[Explanation]) -> None:
        ids = [int(explanation.evidence.latent) for explanation in explanations]
        if not ids:
            return
        for explanation, tokens in zip(explanations, self.extractor.promoted(ids), strict=True):
            explanation.promoted = tokens
        if self.settings.neuronpedia and self.extractor.neuronpedia_id:
            hosted = neuronpedia.look_up(self.extractor.neuronpedia_id, ids)
            for explanation, entry in zip(explanations, hosted, strict=True):
                explanation.hosted = entry

    def _score(self, explanations: list[Explanation]) -> None:
        # The floor: what another latent's description earns on the same examples.
        order = random.Random(self.seed).sample(explanations, len(explanations))
        others = [explanation.description for explanation in order[1:] + order[:1]]
        if len(order) == 1:
            others = [self._stranger(order[0].evidence)]
        asked = []
        for explanation, other in zip(order, others, strict=True):
            if quiz := explanation.evidence.quiz("test"):
                asked.append(
                    (explanation, False, Question("detect", explanation.description, quiz))
                )
                asked.append((explanation, False, Question("fuzz", explanation.description, quiz)))
                asked.append((explanation, True, Question("detect", other, quiz)))
        answers = self.interpreters.main.answer([question for _, _, question in asked])
        for (explanation, is_floor, question), said in zip(asked, answers, strict=True):
            marks = question.mark(said)
            explanation.scores |= {"floor": marks["detection"]} if is_floor and marks else marks

    def _stranger(self, evidence: Evidence) -> Description:
        """A description of some random latent, for when the run has no second one."""
        texts, rng = evidence.texts, random.Random(self.seed)
        if self.extractor.source:
            ids = rng.sample(range(self.extractor.width), min(self.extractor.width, 16))
            others = self.evidence([i for i in ids if i != evidence.latent], texts, 0)
        else:  # with no SAE, a random direction stands in
            width = self.extractor.dense(texts[:1]).shape[1]
            others = [self.along(np.random.default_rng(self.seed).normal(size=(width,)), texts, 0)]
        rule = rules.learn(max(others, key=lambda other: other.peak, default=evidence))
        return Description(str(rule), rule)
