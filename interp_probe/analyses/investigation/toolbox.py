"""Answers the investigator's tools, for an LLM or an MCP client. It reaches only an `Inquiry`."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np

from interp_probe.analyses.investigation import claims, opinions
from interp_probe.analyses.investigation.claims import Claim, Predicate
from interp_probe.analyses.investigation.inquiry import Answered, Inquiry
from interp_probe.analyses.investigation.subject import new_probe
from interp_probe.analyses.investigation.tools import (
    TOOLS,
    DefineConcept,
    LatentCard,
    Overview,
    ReadRows,
    RecordFinding,
    ScoreTexts,
    SearchLatents,
    SearchTexts,
    TryRepair,
    Weights,
)
from interp_probe.data.dataset import Dataset
from interp_probe.data.example import as_lines
from interp_probe.data.labels import fold
from interp_probe.errors import InputError
from interp_probe.latents import rules
from interp_probe.latents.likeness import embed
from interp_probe.latents.lookup import look_up
from interp_probe.latents.tools import LatentTools
from interp_probe.llm import agent, prompts
from interp_probe.llm.agent import BadCall
from interp_probe.llm.messages import tool_name
from interp_probe.probes.kept import fit_once
from interp_probe.probes.linear import SparseProbe
from interp_probe.shortcuts import balance, concept_search, mining
from interp_probe.shortcuts.cues import CASES, Cue, without

ROUNDS, MOST_FINDINGS = 12, 6
ROW_CHARACTERS, SHOWN_LATENTS, SHOWN_CLASSES = 400, 8, 12


class Toolbox:
    """Each of the `TOOLS` is answered by the method of its name."""

    def __init__(self, inquiry: Inquiry, leads: Sequence[Claim]):
        self.inquiry, self.leads, self.seen = inquiry, leads, inquiry.seen
        self.concepts: dict[str, Predicate] = {}
        self.claims: list[Claim] = []

    def experiment(self) -> agent.Experiment:
        tools = {own: getattr(self, tool_name(own)) for own in TOOLS}
        values = {"rounds": ROUNDS, "findings": MOST_FINDINGS, "overview": self._overview}
        return agent.Experiment(prompts.build("investigate", None, values), tools, ROUNDS)

    def overview(self, call: Overview) -> Any:
        return self._overview

    @cached_property
    def _overview(self) -> dict[str, Any]:
        inquiry, context, seen = self.inquiry, self.inquiry.context, self.seen
        about: dict[str, Any] = {
            "classifier": inquiry.subject.name if inquiry.subject.fitted else "someone else's",
            "description": context.description,
            "positive_class": inquiry.classes[1] if len(inquiry.classes) == 2 else None,
            "by_label": self._by_label(np.ones(len(seen.rows), bool), seen.wrong),
            "share_of_test_rows_that_copy_training_rows": inquiry.copied
            and round(inquiry.copied, 2),
            "slice_column": inquiry.settings.slice_column,
            "how_shifted_rows_differ": context.shift,
            "leads": [
                {"kind": own.kind, "label": self._name(own.label), **self._crossed(own.where)}
                for own in self.leads
                if own.where
            ],
        }
        if shifted := inquiry.shifted:
            counts = np.bincount(shifted.said, minlength=len(inquiry.classes)).tolist()
            said = zip(inquiry.classes[:SHOWN_CLASSES], counts, strict=False)
            about["shifted_rows_predicted_as"] = dict(said)
        return {name: value for name, value in about.items() if value is not None}

    def read_rows(self, call: ReadRows) -> Any:
        part = self.inquiry.shifted if call.which == "shifted" else self.seen
        if part is None or (call.label and part is not self.seen):
            raise BadCall("Shifted rows have no labels." if part else "There are no shifted rows.")
        where = self._concept(call.concept) if call.concept else None
        wanted = Claim("errors", where, self._code(call.label)).inside(part.rows)
        surety, order = part.probabilities.max(axis=1), np.arange(len(part.rows))
        if call.which in ("errors", "near_misses"):
            wanted &= part.wrong == (call.which == "errors")
            order = np.argsort(
                -surety.round(2) if call.which == "errors" else surety.round(2), kind="stable"
            )
        places = order[wanted[order]]
        return {"of": len(places), "rows": self._rows(part, places[call.skip :][: call.count])}

    def search_texts(self, call: SearchTexts) -> Any:
        context = self.inquiry.context
        cosines = context.space.meanings(self.seen.rows) @ embed(context.encoder, [call.query])[0]
        return self._rows(self.seen, np.argsort(-cosines, kind="stable")[: call.count])

    def weights(self, call: Weights) -> Any:
        probe, X = self._sparse, self._latents
        if call.row is not None and call.row >= len(self.seen.rows):
            raise BadCall(f"Rows are numbered from 0 to {len(self.seen.rows) - 1}.")
        values = probe.features(X)
        sizes = values.std(axis=0) if call.row is None else values[call.row] - values.mean(axis=0)
        table = probe.coef_.reshape(len(sizes), -1) * sizes[:, None]
        table = table if table.shape[1] > 1 else table * [-1, 1]
        top = np.argsort(-table.max(axis=1), kind="stable")[:SHOWN_LATENTS]
        cards = self._described(probe.latents_[top].tolist())
        found = [
            card
            | {
                "log_odds": round(float(own.max()), 2),
                "towards": self._name(probe.classes_[own.argmax()]),
            }
            for card, own in zip(cards, table[top], strict=True)
        ]
        return found if self._own else {"of_a_probe_that_imitates_it": found}

    def latent_card(self, call: LatentCard) -> Any:
        (evidence,) = self.inquiry.evidence(self._checked([call.latent]))
        if evidence.dead:
            raise BadCall("That latent fires in none of the rows.")
        own = LatentTools(evidence)
        fires = claims.firing(self.inquiry, [call.latent], self._latents)
        return {
            "description": str(rules.learn(evidence)),
            "fires_in": self._by_label(fires, self.seen.wrong),
            "examples": own.first[:SHOWN_LATENTS],
        } | ({"your_texts": own.read(call.texts)} if call.texts else {})

    def search_latents(self, call: SearchLatents) -> Any:
        self._checked([])
        found = look_up(self.inquiry.extractor, call.query, SHOWN_LATENTS)
        return self._described([latent for latent, _ in found])

    def score_texts(self, call: ScoreTexts) -> Any:
        if not (read := self.inquiry.subject.read):
            raise BadCall("Only this classifier's answers were given, so it cannot be run.")
        return [self._prediction(own) for own in read(call.texts)]

    def define_concept(self, call: DefineConcept) -> Any:
        inquiry, texts, parts = self.inquiry, self.seen.rows.examples, []
        if words := [own.strip() or own for own in dict.fromkeys(call.words)]:
            cues = [Cue("case", own) if own in CASES else Cue("phrase", own) for own in words]
            alone = len(words) == 1 and words[0] not in CASES
            parts.append(claims.of_cues([mining.locate(words[0], texts)] if alone else cues))
        if call.topic:
            try:
                topic = concept_search.named(inquiry.context.space, call.topic, inquiry.policy)
            except InputError as error:
                raise BadCall("These texts share too few words for topics.") from error
            parts.append(claims.of_concept(topic.concept))
        if call.latents:
            parts.append(
                claims.of_latents(inquiry, self._checked(list(dict.fromkeys(call.latents))))
            )
        if call.shortest or call.longest:
            parts.append(claims.of_length(call.shortest, call.longest))
        if call.value is not None:
            if not inquiry.settings.slice_column:
                raise BadCall("There is no slice column.")
            parts.append(claims.of_value(inquiry.settings.slice_column, call.value))
        if not parts:
            raise BadCall("Give words, a topic, latents, a length or a value.")
        return self._crossed(claims.all_of(parts))

    def try_repair(self, call: TryRepair) -> Any:
        inquiry, rows, where = self.inquiry, self.seen.rows, self._concept(call.concept)
        settings, has = inquiry.settings, where.present(rows)
        probe, reads = new_probe(settings, inquiry.extractor)

        def errors(train: Dataset | None, places: np.ndarray, cues: Sequence[Cue] = ()) -> Any:
            """Rows that it trains on are scored while held out."""
            if not train or train.counts.min() < opinions.LEAST_ROWS:
                raise BadCall("Too few rows would be left, or go against it, for that repair.")
            texts = [without(text, cues) for text in rows.examples]
            X = inquiry.extractor.features(reads, texts, settings.pool)
            fitted = fit_once(probe, X[places], train, seed=settings.seed)
            tested = fitted.test(X, rows)
            if fitted.scores is not None:
                tested.scores[places] = fitted.scores
            wrong = tested.predictions != rows.y
            return {"with": self._by_label(has, wrong), "without": self._by_label(~has, wrong)}

        every, rest = np.arange(len(rows)), np.flatnonzero(~has)
        if call.repair == "balance":
            measures = opinions.as_concept(where).measure(rows) * 1.0
            after = errors(balance.balanced(rows, measures, inquiry.policy.least_overlap), every)
        elif call.repair == "drop_rows":
            after = errors(rows.take(rest), rest)
        else:
            after = errors(rows, every, where.cues or [Cue("phrase", own) for own in where.words])
        return {"before": errors(rows, every), "after": after}

    def record_finding(self, call: RecordFinding) -> Any:
        where = self._concept(call.concept) if call.concept else None
        label = self._code(call.label) if call.kind in ("errors", "mislabelled") else None
        if len(self.claims) == MOST_FINDINGS:
            raise BadCall("There is no room for more findings. Call submit.")
        if not where and (
            call.kind in ("shortcut", "mislabelled") or (call.kind == "errors" and label is None)
        ):
            raise BadCall("Such a finding needs a concept, from the leads or define_concept.")
        self.claims.append(Claim(call.kind, where, label, "agent", call.claim))
        return "Recorded."

    @property
    def _own(self) -> bool:
        fitted = self.inquiry.subject.fitted
        return bool(fitted and isinstance(fitted.probe, SparseProbe))

    @property
    def _latents(self) -> Any:
        self._checked([])
        return self.inquiry.latents

    @cached_property
    def _sparse(self) -> Any:
        """The classifier itself, or a surrogate that is fitted to its answers."""
        if self._own and (fitted := self.inquiry.subject.fitted):
            return fitted.probe
        if len(set(self.seen.said)) < 2:
            raise BadCall("The classifier gives every row the same answer.")
        return SparseProbe(self.inquiry.settings.k, 0.1, False).fit(self._latents, self.seen.said)

    def _checked(self, latents: list[int]) -> list[int]:
        extractor = self.inquiry.extractor
        if not extractor.source:
            raise BadCall("This model has no SAE, and so no latents.")
        if any(latent >= extractor.width for latent in latents):
            raise BadCall(f"Latents are numbered from 0 to {extractor.width - 1}.")
        return latents

    def _described(self, latents: list[int]) -> list[dict[str, Any]]:
        return [
            {
                "latent": own.latent,
                "description": "It fires in no row." if own.dead else str(rules.learn(own)),
            }
            for own in (self.inquiry.evidence(latents) if latents else [])
        ]

    def _concept(self, name: str) -> Predicate:
        if name not in self.concepts:
            raise BadCall(f"There is no such concept. The ids are {list(self.concepts)}.")
        return self.concepts[name]

    def _code(self, label: str | None) -> int | None:
        names = list(map(fold, self.inquiry.classes))
        if label and fold(label) not in names:
            raise BadCall(f"There is no such label. They are {list(self.inquiry.classes)}.")
        return names.index(fold(label)) if label else None

    def _name(self, code: int | None) -> str | None:
        return None if code is None else self.inquiry.classes[code]

    def _crossed(self, where: Predicate) -> dict[str, Any]:
        self.concepts[name := f"c{len(self.concepts) + 1}"] = where
        has, wrong, shifted = where.present(self.seen.rows), self.seen.wrong, self.inquiry.shifted
        about = {"concept": name, "rows_that": where.name, "with": self._by_label(has, wrong)}
        about["without"] = self._by_label(~has, wrong)
        if shifted:
            about["share_of_shifted_rows"] = f"{where.present(shifted.rows).mean():.0%}"
        return about

    def _by_label(self, among: np.ndarray, wrong: np.ndarray) -> dict[str, str]:
        y = self.seen.rows.y
        counts = np.bincount(y[among], minlength=len(self.inquiry.classes))
        return {
            self.inquiry.classes[
                code
            ]: f"{counts[code]} rows, {wrong[among & (y == code)].sum()} wrong"
            for code in sorted(np.argsort(-counts, kind="stable")[:SHOWN_CLASSES])
        }

    def _prediction(self, probabilities: np.ndarray) -> dict[str, Any]:
        return {
            "predicted": self._name(int(probabilities.argmax())),
            "confidence": round(float(probabilities.max()), 2),
        }

    def _rows(self, part: Answered, places: np.ndarray) -> list[dict[str, Any]]:
        return [
            ({"row": i, "label": self._name(part.rows.y[i])} if part is self.seen else {})
            | self._prediction(part.probabilities[i])
            | {"text": _ends(as_lines(part.rows.examples[i]))}
            for i in places.tolist()
        ]


def _ends(text: str) -> str:
    half = ROW_CHARACTERS // 2
    return text if len(text) <= ROW_CHARACTERS else f"{text[:half]} […] {text[-half:]}"
