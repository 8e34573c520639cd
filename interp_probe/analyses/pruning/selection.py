"""Chooses the latents to keep, by gathering evidence and deciding in turn."""

from collections import Counter
from dataclasses import dataclass

from interp_probe.analyses.pruning import decisions, evidence
from interp_probe.analyses.pruning.evidence import Context, Suspect
from interp_probe.analyses.pruning.refits import Refits
from interp_probe.errors import InputError
from interp_probe.latents import stability
from interp_probe.latents.explainer import Explanation
from interp_probe.latents.file_ranker import FileRanker
from interp_probe.latents.interpreter import Judgement
from interp_probe.probes.ranking import column
from interp_probe.shortcuts.cues import Cue

REFILL_ROUNDS = 3


@dataclass(frozen=True)
class Selection:
    refits: Refits
    top: list[int]  # by the difference of their means
    ranked: list[int]  # the same, by relevance
    kept: list[int]
    dropped: dict[int, str]
    suspects: list[Suspect]
    explanations: dict[int, Explanation]
    judgements: dict[int, Judgement]
    pairs: stability.Pairs | None
    stability: dict[int, float | None]
    shifted_firing: dict[int, float]


def spurious(suspects: list[Suspect]) -> list[Cue]:
    return [suspect.rates.cue for suspect in suspects if suspect.judgement.spurious]


def select(context: Context) -> Selection:
    settings, policy, train = context.settings, context.policy, context.train
    explainer, ranker = context.explainer, context.ranker
    if both := set(settings.keep) & set(settings.drop):
        raise InputError(f"Latent {min(both)} is in both --keep and --drop. Choose one.")
    explainer.extractor.check_latents([*settings.keep, *settings.drop])
    named, found, rest = evidence.find_cues(context)
    traced, _ = explainer.texts(train.examples, context.name)
    X = explainer.extractor.traced_latents(train.examples, settings.pool, traced)
    refits = Refits(X, train, settings.protocol, settings.seed, settings.keep)
    if not (top := refits.ranking[: settings.k]):
        raise InputError("No latent fires on the training texts. Check the text column.")

    explanations, judgements, opinions = evidence.review(context, refits.X, top, ranker, found)
    suspects = named + evidence.judge_cues(context, found, rest, opinions)
    cues = spurious(suspects)
    ranking, shifts = evidence.without_cues(context, cues) if cues else (refits.ranking, {})
    gathered = decisions.LatentEvidence(top, judgements, ranking, shifts)
    ruling = decisions.rule_out(gathered, policy, settings.keep, settings.drop)
    judgements, dropped = ruling.judgements, ruling.dropped
    ranked = sorted(top, key=lambda i: -judgements[i].relevance)

    # What is left is filled up with latents from further down that pass judgement.
    by_hand = isinstance(ranker, FileRanker)  # it has ranked the top ones, and no others

    def review(latents: list[int]) -> list[int]:
        if latents:
            judge = explainer.interpreters.local if by_hand else ranker
            explained, judged, _ = evidence.review(context, refits.X, latents, judge)
            explanations.update(explained)
            judgements.update(judged)
        return latents

    kept = [i for i in ranked if i not in dropped] + review(
        [i for i in settings.keep if i not in top]
    )
    for _ in range(0 if by_hand else REFILL_ROUNDS):
        new = [i for i in ruling.spares if i not in explanations][: max(len(top) - len(kept), 0)]
        kept += [
            i
            for i in review(new)
            if decisions.may_be_added(judgements[i], explanations[i].rule.formatting_share)
        ]
    if not kept:
        ((why, _),) = Counter(dropped.values()).most_common(1)
        raise InputError(
            f"Every latent was dropped ({why}), and none further down can take their place, so "
            "there is no probe. Raise --k, give --keep, or rule out less."
        )

    pairs, steadiness = _stability(context, list(explanations))
    firing = evidence.shifted_firing(context, list(explanations))
    doubts = {}
    for latent in kept:
        fires = column(refits.X, latent) != 0
        most = max(fires[train.y == code].mean() for code in range(len(train.target.classes)))
        doubts[latent] = decisions.doubt(
            steadiness.get(latent), most, firing.get(latent), policy, judgements[latent].survives
        )
    leaving = decisions.spare(
        kept, doubts, settings.keep, lambda some: refits.validate(some).validation, policy
    )
    return Selection(
        refits=refits,
        top=top,
        ranked=ranked,
        kept=[i for i in kept if i not in leaving],
        dropped=dropped | {i: f"{doubts[i]}, and not needed" for i in leaving},
        suspects=suspects,
        explanations=explanations,
        judgements=judgements,
        pairs=pairs,
        stability=steadiness,
        shifted_firing=firing,
    )


def _stability(
    context: Context, latents: list[int]
) -> tuple[stability.Pairs | None, dict[int, float | None]]:
    explainer = context.explainer
    pairs = stability.make_pairs(
        context.train.examples,
        context.settings.language,
        context.translations,
        explainer.interpreters.main_client,
    )
    scores = stability.stability(explainer.extractor, pairs, latents) if pairs else []
    return pairs, dict(zip(latents, scores, strict=False))
