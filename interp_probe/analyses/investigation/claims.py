"""Claims, and the predicates that say which rows a claim is about."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np

from interp_probe.analyses.investigation.inquiry import Inquiry
from interp_probe.data.dataset import Dataset
from interp_probe.errors import listed
from interp_probe.latents import rules
from interp_probe.latents.evidence import FIRING_SHARE
from interp_probe.latents.interpreter import Judgement
from interp_probe.probes.ranking import columns
from interp_probe.results.investigation import Fault
from interp_probe.shortcuts import mining
from interp_probe.shortcuts.concepts import Concept
from interp_probe.shortcuts.cues import Cue

NAMED_WORDS = 6


@dataclass(frozen=True, eq=False)
class Predicate:
    name: str  # it completes "the rows that"
    present: Callable[[Dataset], np.ndarray]
    words: Sequence[str] = ()
    cues: Sequence[Cue] = ()  # what an edit can put in or take out
    concept: Concept | None = None
    ignore: dict[str, Any] = field(default_factory=dict)  # the options with which `prune` avoids it


@dataclass(frozen=True, eq=False)
class Claim:
    kind: Fault
    where: Predicate | None = None
    label: int | None = None  # the class that it is confined to
    by: Literal["plan", "agent"] = "plan"
    said: str | None = None
    judgement: Judgement | None = None  # of a shortcut, on the seen rows

    def inside(self, rows: Dataset) -> np.ndarray:
        inside = self.where.present(rows) if self.where else np.ones(len(rows), bool)
        return inside if self.label is None else inside & (rows.y == self.label)


def of_cues(cues: Sequence[Cue]) -> Predicate:
    """Any one of them."""
    names = " or ".join(map(str, cues[:NAMED_WORDS])) + " or the like" * (len(cues) > NAMED_WORDS)
    texts = [cue.text for cue in cues]
    return Predicate(
        f"{'are' if cues[0].kind == 'case' else 'have'} {names}",
        lambda rows: np.any([cue.present(rows.examples) for cue in cues], axis=0),
        texts,
        cues,
        ignore={"ignore": texts} if len(cues) <= 2 else {"ignore_concept": [", ".join(texts[:3])]},
    )


def of_concept(concept: Concept) -> Predicate:
    words, named = concept.words, concept.name.startswith('"')
    name = f"are of {concept.name}"
    if concept.kind == "topic" or named:
        name = f"are about {concept.name if named else listed(words) + ' and the like'}"
    phrase = concept.name.strip('"') if named else ", ".join(words[:3])
    return Predicate(
        name, concept.present, words, concept=concept, ignore={"ignore_concept": [phrase]}
    )


def firing(inquiry: Inquiry, latents: list[int], X: Any) -> np.ndarray:
    """The rows of `X` in which any of the latents is above the faint tail of its firing."""
    cuts = FIRING_SHARE * columns(inquiry.latents, latents).max(axis=0)
    return np.asarray((columns(X, latents) > cuts).any(axis=1))


def of_latents(inquiry: Inquiry, latents: list[int]) -> Predicate:
    learned = [rules.learn(own) for own in inquiry.evidence(latents) if not own.dead]
    words = [p.value for rule in learned for p in rule.patterns[:3] if p.kind in ("word", "mark")]
    words = list(dict.fromkeys(words))[:NAMED_WORDS]
    return Predicate(
        f"set off latent {' or '.join(map(str, latents))}" + f" ({listed(words)})" * bool(words),
        lambda rows: firing(inquiry, latents, inquiry.context.latents(rows.examples)),
        words,
        [mining.locate(word, inquiry.seen.rows.examples) for word in words[:1]],
        ignore={"drop": latents},
    )


def of_length(shortest: int | None, longest: int | None) -> Predicate:
    def present(rows: Dataset) -> np.ndarray:
        lengths = np.array(list(map(len, rows.examples)))
        return np.asarray((lengths >= (shortest or 0)) & (lengths <= (longest or np.inf)))

    bounds = [f"at least {shortest}"] * bool(shortest) + [f"at most {longest}"] * bool(longest)
    return Predicate(f"are {' and '.join(bounds)} characters long", present)


def of_value(column: str, value: str) -> Predicate:
    def present(rows: Dataset) -> np.ndarray:
        values = rows.column(column)
        return np.zeros(len(rows), bool) if values is None else np.asarray(values == value)

    name = f'have "{value}" in the column "{column}"'
    return Predicate(name, present, [value], ignore={"ignore_column": [column]})


def all_of(parts: Sequence[Predicate]) -> Predicate:
    if len(parts) == 1:
        return parts[0]
    return Predicate(
        " and ".join(own.name for own in parts),
        lambda rows: np.all([own.present(rows) for own in parts], axis=0),
        [word for own in parts for word in own.words],
        ignore=parts[0].ignore,
    )
