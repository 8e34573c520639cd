"""What to do about a diagnosis, with the command that does it."""

from collections.abc import Sequence
from typing import Any

from interp_probe.analyses.pruning.evidence import Suspect, SuspectConcept
from interp_probe.config import PruneSettings
from interp_probe.data.dataset import Split
from interp_probe.latents import translate
from interp_probe.results.pruning import Changes, Remedy
from interp_probe.runs.records import command_line

RETRAIN = "Add some labelled rows like the shifted ones to --data"


def remedy(
    cause: str | None,
    changes: Changes,
    broken: Sequence[Suspect | SuspectConcept],
    split: Split,
    settings: PruneSettings,
) -> Remedy | None:
    """`broken` is what pruning would let stand, though the shifted labels show it to fail."""

    def prune(advice: str, **options: Any) -> Remedy:
        return Remedy(
            advice=advice, command=command_line("prune", PruneSettings, settings, options)
        )

    if not (cause and split.shifted) or changes.unanswerable:
        return None
    if changes.new_words and cause != "spurious":
        if language := translate.recognise(split.train.examples, split.shifted.examples):
            return prune(f"Also train on {language} translations of the rows.", augment=[language])
        advice = "Also train on translations. Fill in the shifted rows' language, and an LLM."
        return prune(advice, augment=["LANGUAGE"], llm=settings.llm or "PROVIDER/MODEL")
    if cause == "spurious":
        cues = [own.rates.cue.text for own in broken if isinstance(own, Suspect)]
        found = [own.rates.concept for own in broken if isinstance(own, SuspectConcept)]
        concepts = [", ".join(own.words[:3]) for own in found]
        return prune(
            "Fit a probe that does without the shortcut."
            + " Leave out any option that names a part of your task." * bool(broken),
            ignore=[*settings.ignore, *cues],
            ignore_concept=[*settings.ignore_concept, *concepts],
        )
    if cause == "inverted":
        return prune(
            f"{RETRAIN}, or have an LLM write rows whose label is reversed.",
            augment=["counterfactual"],
            llm=settings.llm or "PROVIDER/MODEL",
            description=settings.description or (None if settings.task else "DESCRIPTION"),
        )
    if cause == "changed_task" and changes.ending:
        return prune("Read the whole text, and not its last token.", pool="max")
    return Remedy(advice=f"{RETRAIN}.") if cause == "no_transfer" else None
