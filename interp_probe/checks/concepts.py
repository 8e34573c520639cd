"""Shortcuts at the level of a topic or a source."""

import shlex
from dataclasses import replace

import numpy as np

from interp_probe.checks.data import EXAMPLES, AuditData
from interp_probe.checks.registry import CLASSES, CheckResult, Earlier, Need, check, result_of
from interp_probe.checks.shortcuts import NATURE, SurfaceResult
from interp_probe.data.copies import linked
from interp_probe.data.dataset import Dataset
from interp_probe.data.targets import Contrast
from interp_probe.latents.interpreter import Case, Judgement
from interp_probe.latents.likeness import likeness
from interp_probe.results.audit import ConceptShortcut, Finding, Severity
from interp_probe.shortcuts import concept_search
from interp_probe.shortcuts.concept_search import ConceptRates
from interp_probe.shortcuts.concepts import Space
from interp_probe.shortcuts.zero_shot import ZeroShot

MOST_UNJUDGED = 2
NEEDS = [CLASSES, Need(lambda data: not data.settings.quick, "--quick looks for no concepts")]


@check("concept shortcuts", NEEDS, after=["surface shortcuts"])
def concept_shortcuts(data: AuditData, earlier: Earlier) -> CheckResult:
    task, interpreters, policy = data.task, data.interpreters, data.policy
    rows = replace(data.distinct, groups=linked(data.copies, data.distinct.groups))
    rows = rows.take(data.independent)
    if len(data.classes) == 2:
        rows = rows.against_rest(data.classes[data.positive])
    cues = [own.mined.cue for own in result_of(earlier, SurfaceResult).artefacts]
    found = concept_search.find(Space(rows, data.small_encoder, data.extractor), policy, cues)
    if interpreters.main_client and task.description:
        names = [
            rows.contrasts[own.contrast].name if len(data.classes) > 2 else None for own in found
        ]
        signals = [own.signal(n, names[n - 1]) for n, own in enumerate(found, 1)]
        (verdicts,) = interpreters.main.judge([Case(signals, task.description)])
    else:
        readable = task.description and len(data.classes) == 2
        reader = ZeroShot(rows, task.description or "", policy) if readable else None
        verdicts = [
            concept_search.judge(own, reader, interpreters.local.encoder, policy) for own in found
        ]
    pairs = [
        (own, verdict)
        for own, verdict in zip(found, verdicts, strict=True)
        if verdict.known or not _names_its_class(data, own, rows.contrasts[own.contrast])
    ]
    unjudged = [pair for pair in pairs if not pair[1].known][:MOST_UNJUDGED]
    shown = [pair for pair in pairs if pair[1].spurious] + unjudged
    return CheckResult([_finding(data, rows, *pair) for pair in shown])


def _names_its_class(data: AuditData, found: ConceptRates, contrast: Contrast) -> bool:
    """A topic with a word that is all but the name of the class it goes with is the task."""
    name, words = contrast.name if found.auc > 0.5 else contrast.rest, found.concept.words
    near = likeness(data.small_encoder, name, words) if words else [0.0]
    return max(near) >= data.policy.own_word


def _finding(data: AuditData, rows: Dataset, found: ConceptRates, judgement: Judgement) -> Finding:
    concept, contrast = found.concept, rows.contrasts[found.contrast]
    nature = (
        "artefact" if judgement.spurious else "unexplained" if data.task.description else "unknown"
    )
    level: Severity = "high" if found.gap >= data.policy.word_high else "medium"
    rest = f'"{contrast.rest}"' if len(data.classes) == 2 else contrast.rest
    auc, option = max(found.auc, 1 - found.auc), ", ".join(concept.words[:3])
    return Finding(
        kind="concept",
        severity=level if judgement.spurious else "low",
        summary=f"{concept.name[0].upper()}{concept.name[1:]} covers {found.rates[1]:.0%} of "
        f'"{contrast.name}" rows and {found.rates[0]:.0%} of {rest} rows (AUC {auc:.2f} alone). '
        f"{NATURE[nature]}",
        advice="If it is no part of the task, add rows that go against it, or fit a probe without "
        f"it: `prune --ignore-concept {shlex.quote(option)}`.",
        examples=[data.example(i) for i in rows.rows[np.argsort(-concept.score(rows))[:EXAMPLES]]],
        details=ConceptShortcut(
            concept=found.info, label=contrast.name, auc=auc, nature=nature, reason=judgement.reason
        ),
    )
