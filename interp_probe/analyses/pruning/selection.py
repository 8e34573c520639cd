"""Chooses the latents to keep, by gathering evidence and deciding in turn."""

from collections import Counter
from dataclasses import dataclass
from functools import partial

from interp_probe.analyses.pruning import decisions, evidence
from interp_probe.analyses.pruning.evidence import Context, Suspect, SuspectConcept
from interp_probe.analyses.pruning.refits import Refits
from interp_probe.analyses.pruning.repair import Repair, repair, retained
from interp_probe.errors import InputError
from interp_probe.latents import stability
from interp_probe.latents.explainer import Explanation
from interp_probe.latents.file_ranker import FileRanker
from interp_probe.latents.interpreter import Judgement
from interp_probe.probes.ranking import column
from interp_probe.probes.search import Fitted
from interp_probe.shortcuts.concepts import Concept
from interp_probe.shortcuts.cues import Cue
from interp_probe.support.progress import track

REFILL_ROUNDS = 3
LEAST_ROOM = 8
NEEDED = Judgement(0, False, "Nothing ties it to the description, but validation needs it.", False)


@dataclass(frozen=True)
class Selection:
    refits: Refits  # on the training rows as they are
    repaired: Refits  # on those of `repair`
    repair: Repair
    top: list[int]  # by the difference of their means
    ranked: list[int]  # the same, by relevance
    cleared: list[int]  # what stays once all that is spurious has gone
    kept: list[int]  # as few of those as will do
    dropped: dict[int, str]
    suspects: list[Suspect]
    concepts: list[SuspectConcept]
    explanations: dict[int, Explanation]
    judgements: dict[int, Judgement]
    pairs: stability.Pairs | None
    stability: dict[int, float | None]
    shifted_firing: dict[int, float]

    @property
    def recommended(self) -> Fitted:
        return self.repaired.fit(self.kept)


def spurious(suspects: list[Suspect]) -> list[Cue]:
    return [suspect.rates.cue for suspect in suspects if suspect.judgement.spurious]


def ruled_out(concepts: list[SuspectConcept]) -> list[Concept]:
    return [own.rates.concept for own in concepts if own.judgement.spurious]


def select(context: Context) -> Selection:
    settings, policy, train = context.settings, context.policy, context.train
    explainer = context.explainer
    if both := set(settings.keep) & set(settings.drop):
        raise InputError(f"Latent {min(both)} is in both --keep and --drop. Choose one.")
    explainer.extractor.check_latents([*settings.keep, *settings.drop])
    named, found, rest = evidence.find_cues(context)
    traced, _ = explainer.texts(train.examples, context.name)
    X = explainer.extractor.traced_latents(train.examples, settings.pool, traced)
    refits = repaired = Refits(X, train, settings.protocol, settings.seed, settings.keep)
    if not (top := refits.ranking[: settings.k]):
        raise InputError("No latent fires on the training texts. Check the text column.")

    concepts = evidence.name_concepts(context)
    explanations, judgements, opinions = evidence.review(
        context, refits.X, top, context.ranker, found
    )
    suspects = named + evidence.judge_cues(context, found, rest, opinions)
    concepts += evidence.find_concepts(context, concepts, spurious(suspects))
    made = repair(context, ruled_out(concepts))
    if made.rows is not train:  # the paper's validation knows neither weights nor groups
        X = context.latents(made.rows.examples)
        repaired = Refits(X, made.rows, "strict", settings.seed, settings.keep)
    cues = spurious(suspects) + made.cues
    ranking, shifts = (
        evidence.without_cues(context, made.rows, cues) if cues else (repaired.ranking, {})
    )
    left = retained(X, made.rows) if made.balanced else None
    gathered = decisions.LatentEvidence(top, judgements, ranking, shifts, left)
    ruling = decisions.rule_out(gathered, policy, settings.keep, settings.drop)
    judgements, dropped = ruling.judgements, ruling.dropped
    ranked = sorted(top, key=lambda i: -judgements[i].relevance)

    # Weighted rows are worth fewer, and can bear fewer latents.
    room = min(len(top), max(round(len(top) * made.effective_share), LEAST_ROOM))
    if repaired is not refits:
        beaten = set(top) - {*ruling.spares[:room], *settings.keep}
        dropped = dict.fromkeys(beaten, "other latents do better on the repaired rows") | dropped
    cleared = [i for i in ranked if i not in dropped]
    cleared += _refill(context, refits, ruling, explanations, top, room - len(cleared), made)
    if not cleared:
        ((why, _),) = Counter(dropped.values()).most_common(1)
        raise InputError(
            f"Every latent was dropped ({why}), and none further down can take their place, so "
            "there is no probe. Raise --k, give --keep, or rule out less."
        )
    if repaired is not refits:
        place = {latent: place for place, latent in enumerate(ranking)}
        cleared.sort(key=lambda latent: place.get(latent, len(place)))

    pairs, steadiness = _stability(context, list(explanations))
    firing = evidence.shifted_firing(context, list(explanations))
    doubts = {}
    for latent in cleared:
        fires = column(repaired.X, latent) != 0
        most = max(fires[made.rows.y == code].mean() for code in range(len(train.counts)))
        doubts[latent] = decisions.doubt(
            steadiness.get(latent), most, firing.get(latent), policy, judgements[latent]
        )
    leaving = decisions.spare(
        cleared, doubts, settings.keep, lambda some: repaired.validate(some).validation, policy
    )
    dropped |= {i: f"{doubts[i]}, and is not needed" for i in leaving}
    loss = partial(repaired.loss, cleared)
    cleared = [i for i in cleared if i not in leaving]
    judgements |= {i: NEEDED for i in cleared if judgements[i].tentative}
    with track("Looking for the smallest probe"):
        fewest = decisions.smallest(cleared, settings.keep, loss, policy)
        kept, plain = decisions.plainest(fewest, settings.keep, repaired.agreement, loss, policy)
    return Selection(
        refits=refits,
        repaired=repaired,
        repair=made,
        top=top,
        ranked=ranked,
        cleared=cleared,
        kept=kept,
        dropped=dropped
        | {i: "the probe does as well without it" for i in cleared if i not in fewest}
        | plain,
        suspects=suspects,
        concepts=concepts,
        explanations=explanations,
        judgements=judgements,
        pairs=pairs,
        stability=steadiness,
        shifted_firing=firing,
    )


def _refill(
    context: Context,
    refits: Refits,
    ruling: decisions.Ruling,
    explanations: dict[int, Explanation],
    top: list[int],
    wanted: int,
    made: Repair,
) -> list[int]:
    """Latents from further down that pass judgement. Their cards and verdicts join the others."""
    by_hand = isinstance(context.ranker, FileRanker)  # it has ranked the top ones, and no others
    judge = context.explainer.interpreters.local if by_hand else context.ranker

    def review(latents: list[int]) -> list[int]:
        if latents:
            explained, judged, _ = evidence.review(context, refits.X, latents, judge)
            explanations.update(explained)
            ruling.judgements.update(judged)
        return latents

    added = review([i for i in context.settings.keep if i not in top])
    for _ in range(0 if by_hand else REFILL_ROUNDS):
        new = [i for i in ruling.spares if i not in explanations][: max(wanted - len(added), 0)]
        added += [
            i
            for i in review(new)
            if decisions.may_be_added(
                ruling.judgements[i], explanations[i].rule.formatting_share, bool(made.balanced)
            )
        ]
    return added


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
