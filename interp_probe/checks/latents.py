"""Shortcuts that only an SAE's latents show: patterns that no single word or mark carries."""

import numpy as np

from interp_probe.checks.base import EXAMPLES, Audit, Finding, Severity, Skip, by_share
from interp_probe.checks.contrast import EDIT_ROWS, MODEL_ROWS, Contrast, contrasts
from interp_probe.checks.shortcuts import ADVICE, NATURE, judge, nature_of, rates_in_words
from interp_probe.latents.evidence import Evidence
from interp_probe.latents.explainer import Explanation
from interp_probe.latents.interpreter import Judgement
from interp_probe.latents.windows import window
from interp_probe.probes.linear import column, columns, rank_latents
from interp_probe.shortcuts import edits, mining
from interp_probe.shortcuts.cues import Cue
from interp_probe.support import stats

CANDIDATES = 24
LEAST_AUC = 0.68
SAME_CUE = 0.55  # the correlation from which two signals are one
MOST_LATENTS = 4


def latent_shortcuts(audit: Audit) -> list[Finding]:
    explainer = audit.explainer
    if explainer.extractor.source is None:
        quick = audit.settings.quick
        raise Skip("--quick reads no latents" if quick else "this model has no SAE: add --sae")
    sides = contrasts(audit)
    found = [
        (auc, side, latent)
        for side in sides
        for latent, auc in _candidates(side, len(sides)).items()
    ]
    strongest = {
        latent: (auc, side) for auc, side, latent in sorted(found, key=lambda f: abs(f[0] - 0.5))
    }
    chosen = list(strongest.items())[::-1][:MOST_LATENTS]
    evidence: list[Evidence] = []
    for latent, (_, side) in chosen:
        texts = side.search.first(MODEL_ROWS).texts + side.confirm.first(MODEL_ROWS).texts
        every = (
            explainer.texts(texts, None)
            if audit.settings.corpus is not None
            else (texts, len(texts))
        )
        evidence += explainer.evidence([latent], *every)
    explanations = explainer.read(evidence)
    signals = [
        (side, explanation.signal(auc))
        for (_, (auc, side)), explanation in zip(chosen, explanations, strict=True)
    ]
    return [
        _finding(side, explanation, signal.auc, judgement)
        for (side, signal), explanation, judgement in zip(
            signals, explanations, judge(audit, signals), strict=True
        )
    ]


def _candidates(side: Contrast, tried: int) -> dict[int, float]:
    """Latents, with their held-out AUCs, that say something that the surface cues do not."""
    audit = side.audit
    search, confirm = side.search.first(MODEL_ROWS), side.confirm.first(MODEL_ROWS)
    X, held = (
        audit.explainer.extractor.latents(half.texts, audit.settings.pool)
        for half in (search, confirm)
    )
    top = rank_latents(X, search.y, normalise=True)[:CANDIDATES]
    known = [cue.present(confirm.texts) * 1.0 for cue in audit.cues]
    known.append(np.log1p([len(text) for text in confirm.texts]))
    aucs = {}
    for latent, before, values in zip(
        top.tolist(), columns(X, top).T, columns(held, top).T, strict=True
    ):
        sign = np.sign(stats.auc(search.y, before) - 0.5)
        if stats.auc(confirm.y, sign * values) < LEAST_AUC or not side.confirms(
            confirm.y, sign * values, tried * len(top)
        ):
            continue
        if all(
            other.std() == 0 or abs(np.corrcoef(values, other)[0, 1]) < SAME_CUE for other in known
        ):
            aucs[latent] = stats.auc(confirm.y, values)
        known.append(values)
    return aucs


def _finding(side: Contrast, explanation: Explanation, auc: float, judgement: Judgement) -> Finding:
    audit, rows, latent = (
        side.audit,
        side.confirm.first(MODEL_ROWS),
        int(explanation.evidence.latent),
    )
    fires = column(audit.explainer.extractor.latents(rows.texts, audit.settings.pool), latent)
    rates = [float(np.mean(fires[rows.y == label] != 0)) for label in (0, 1)]
    auc = max(auc, 1 - auc)
    is_formatting = explanation.rule.formatting_share > 0.5
    nature = "unknown" if explanation.unreliable else nature_of(side, judgement, is_formatting)
    # A description is weaker proof than a count, so a latent alone is never high.
    suspect = nature == "artefact" or (
        nature != "task" and is_formatting and not explanation.unreliable
    )
    severity: Severity = by_share(auc, 2, 0.75) if suspect else "low"
    said = "[unreliable] " * explanation.unreliable + (
        explanation.description.text or "It has no description."
    )

    trace = audit.explainer.extractor.traces(rows.texts, [latent])[0]
    windows = [window(trace, row) for row in np.argsort(-fires)[:EXAMPLES].tolist()]
    examples = [
        audit.example(rows.rows[w.row])
        | {"text": w.text, "marks": [[a, b, v / w.peak] for a, b, v in w.marks]}
        for w in windows
    ]
    trigger = explanation.rule.trigger or windows[0].text[slice(*windows[0].focus)].strip()
    cue = mining.locate(trigger, rows.texts) if trigger else Cue("end", " ")
    return Finding(
        "shortcut",
        severity,
        f"Latent {latent} fires in {rates_in_words(side, rates)} (AUC {auc:.2f} alone). {said} "
        f"{NATURE[nature]}",
        ADVICE[nature]
        if nature == "task"
        else f"Look closer with `interp-probe explain --latent {latent}`.",
        examples,
        {
            "cue": cue.to_record(),
            "latent": latent,
            "score": explanation.score,
            "class": side.name,
            "rates": rates,
        }
        | {"auc": auc, "nature": nature, "reason": judgement.reason}
        | side.edit_test(edits.make(cue, rows.texts, EDIT_ROWS, audit.settings.seed)),
    )
