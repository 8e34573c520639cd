"""Shortcuts that only an SAE's latents show: patterns that no single word or mark carries."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from interp_probe.checks.data import EXAMPLES, AuditData
from interp_probe.checks.halves import EDIT_ROWS, MODEL_ROWS, Halves, each_class
from interp_probe.checks.registry import CheckResult, Earlier, Need, check, result_of
from interp_probe.checks.shortcuts import (
    ADVICE,
    NATURE,
    SurfaceResult,
    judge,
    nature_of,
    rates_in_words,
)
from interp_probe.latents.evidence import Evidence
from interp_probe.latents.explainer import Explanation
from interp_probe.latents.interpreter import Judgement
from interp_probe.latents.windows import window
from interp_probe.probes.ranking import column, columns, rank_latents
from interp_probe.results.audit import Finding, Severity, Shortcut
from interp_probe.shortcuts import edits, mining
from interp_probe.shortcuts.cues import Cue
from interp_probe.support import stats

CANDIDATES = 24
MOST_LATENTS = 4


NEEDS = [
    Need(lambda data: not data.settings.quick, "--quick reads no latents"),
    Need(lambda data: data.extractor.source, "this model has no SAE: add --sae"),
]


@check("latent shortcuts", NEEDS, after=["surface shortcuts"])
def latent_shortcuts(data: AuditData, earlier: Earlier) -> CheckResult:
    explainer, cues = data.explainer, result_of(earlier, SurfaceResult).cues
    sides = each_class(data)
    found = [
        (auc, side, latent)
        for side in sides
        for latent, auc in _candidates(side, cues, len(sides)).items()
    ]
    strongest = {
        latent: (auc, side) for auc, side, latent in sorted(found, key=lambda f: abs(f[0] - 0.5))
    }
    chosen = list(strongest.items())[::-1][:MOST_LATENTS]
    evidence: list[Evidence] = []
    for latent, (_, side) in chosen:
        texts = side.search.first(MODEL_ROWS).examples + side.confirm.first(MODEL_ROWS).examples
        every = (
            explainer.texts(texts, None)
            if data.settings.corpus is not None
            else (texts, len(texts))
        )
        evidence += explainer.evidence([latent], *every)
    explanations = explainer.explain(evidence)
    signals = [
        (side, explanation.signal(auc))
        for (_, (auc, side)), explanation in zip(chosen, explanations, strict=True)
    ]
    findings = [
        _finding(side, explanation, signal.auc, judgement)
        for (side, signal), explanation, judgement in zip(
            signals, explanations, judge(data, signals), strict=True
        )
    ]
    return CheckResult(findings)


def _candidates(side: Halves, cues: Sequence[Cue], tried: int) -> dict[int, float]:
    """Latents, with their held-out AUCs, that say something that the surface cues do not."""
    data = side.data
    search, confirm = side.search.first(MODEL_ROWS), side.confirm.first(MODEL_ROWS)
    X, held = (
        data.extractor.latents(half.examples, data.settings.pool) for half in (search, confirm)
    )
    top = rank_latents(X, search, normalise=True)[:CANDIDATES]
    known = [cue.present(confirm.examples) * 1.0 for cue in cues]
    known.append(np.log1p([len(text) for text in confirm.examples]))
    aucs = {}
    for latent, before, values in zip(
        top.tolist(), columns(X, top).T, columns(held, top).T, strict=True
    ):
        sign = np.sign(stats.auc(search.y, before) - 0.5)
        if stats.auc(confirm.y, sign * values) < data.policy.latent_low or not side.confirms(
            confirm.y, sign * values, tried * len(top)
        ):
            continue
        if all(
            other.std() == 0 or abs(np.corrcoef(values, other)[0, 1]) < data.policy.same_cue
            for other in known
        ):
            aucs[latent] = stats.auc(confirm.y, values)
        known.append(values)
    return aucs


def _finding(side: Halves, explanation: Explanation, auc: float, judgement: Judgement) -> Finding:
    data, rows, latent = (
        side.data,
        side.confirm.first(MODEL_ROWS),
        int(explanation.evidence.latent),
    )
    fires = column(data.extractor.latents(rows.examples, data.settings.pool), latent)
    outside, inside = (float(np.mean(fires[rows.y == label] != 0)) for label in (0, 1))
    rates = (outside, inside)
    auc = max(auc, 1 - auc)
    is_formatting = explanation.rule.formatting_share > 0.5
    nature = "unknown" if explanation.unreliable else nature_of(side, judgement, is_formatting)
    # A description is weaker proof than a count, so a latent alone is never high.
    suspect = nature == "artefact" or (
        nature != "task" and is_formatting and not explanation.unreliable
    )
    level: Severity = "medium" if suspect and auc >= data.policy.latent_medium else "low"
    said = "[unreliable] " * explanation.unreliable + (
        explanation.description.text or "It has no description."
    )

    trace = data.extractor.traces(rows.examples, [latent])[0]
    windows = [window(trace, row) for row in np.argsort(-fires)[:EXAMPLES].tolist()]
    examples = [
        replace(
            data.example(rows.rows[w.row]),
            text=w.text,
            marks=[(a, b, v / w.peak) for a, b, v in w.marks],
        )
        for w in windows
    ]
    trigger = explanation.rule.trigger or windows[0].text[slice(*windows[0].focus)].strip()
    cue = mining.locate(trigger, rows.examples) if trigger else Cue("end", " ")
    effect, leans = side.edit_test(edits.make(cue, rows.examples, EDIT_ROWS, data.settings.seed))
    return Finding(
        kind="shortcut",
        severity=level,
        summary=f"Latent {latent} fires in {rates_in_words(side, rates)} (AUC {auc:.2f} alone). "
        f"{said} "
        f"{NATURE[nature]}",
        advice=ADVICE[nature]
        if nature == "task"
        else f"Look closer with `interp-probe explain --latent {latent}`.",
        examples=examples,
        details=Shortcut(
            cue=cue.info,
            latent=latent,
            score=explanation.score,
            label=side.name,
            rates=rates,
            auc=auc,
            nature=nature,
            reason=judgement.reason,
            edit_test=effect,
            dense_leans=leans,
        ),
    )
