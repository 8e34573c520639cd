"""The report of `prune`."""

import shlex
from typing import Any

from interp_probe.errors import listed
from interp_probe.render.blocks import Block, Cell, Figure, Heading, Series, Table, Text
from interp_probe.render.common import (
    LATENT,
    at_a_glance,
    effect,
    interval,
    metric_note,
    opening,
    reliability,
    voice,
)
from interp_probe.render.concepts import VERDICTS, concepts
from interp_probe.render.latents import ACCURACY, SCORES_NOTE, card
from interp_probe.render.slices import breakdown
from interp_probe.results.pruning import Control, CurvePoint, JudgedCue, PruneResult, RankedLatent

NAMES = {
    "recommended": "Recommended (saved)",
    "unpruned": "Unpruned",
    "random": "Pruned at random",
    "dense": "Dense",
    "cue_deleted": "Shortcut cut from texts",
    "dense_balanced": "Dense, on reweighted rows",
    "dense_augmented": "Dense, with rewritten rows",
    "leace": "Dense, after LEACE",
}
TERMINAL_ROWS = 4
STILL_MOVES = 0.1  # of probability
NEAR_CHANCE = 0.6
NEAR_TASK = 0.5  # the relevance from which ruling a concept out is not suggested
NOTABLE = 0.03  # of AUC


def prune(result: PruneResult) -> list[Block]:
    parts = {"id": "Test", "ood": "Shifted"} if result.split.shifted else {"id": "Test"}
    blocks = opening("Pruning", conclusion(result), result.task) + _controls(result, parts)
    signals, latents = _cues(result) + concepts(result.concepts), _latents(result, parts)
    has_shortcut = result.cues or any(own.spurious for own in result.concepts)
    blocks += signals + latents if has_shortcut else latents + signals
    blocks += _curve(result, parts) + breakdown(result, result.confusion, "the recommended probe")
    blocks += [Heading("Evidence", page_only=True), Text(SCORES_NOTE, "note", page_only=True)]
    for latent in result.latents:
        blocks += card(latent, f"Rank {latent.rank}: latent {latent.id}", page_only=True)
    if result.added and result.latents[0].verdict is None:  # before they were judged like the rest
        added: list[list[Cell]] = [[row.id, row.description] for row in result.added]
        blocks.append(Heading("Latents added from further down", page_only=True))
        blocks.append(Table(["Latent", "Local description, unscored"], added, page_only=True))
    return blocks


def conclusion(result: PruneResult) -> list[str]:
    """In paragraphs: what pruning gained, what it did, and what is left to do."""
    by_name = {row.name: row for row in result.controls}
    ours, before, dense = (by_name[name] for name in ("recommended", "unpruned", "dense"))
    did = [*_about_concepts(result), *_about_cues(result), *_about_rewrites(result)]
    test = f"the test AUC goes from {before.id_auc:.3f} to {ours.id_auc:.3f}"
    if ours.ood_auc is None or before.ood_auc is None:
        left = "To measure what pruning gains, give rows from another distribution as --shifted."
        if result.cues or any(own.repair for own in result.concepts):
            left = f"The test rows hold the same shortcut, so expect a lower AUC there. {left}"
        return [f"{_counts(result)} With pruning, {test}.", " ".join(did), left]

    lead = before.ood_lead or before.id_lead
    verdict = "helped" if lead.low > 0 else "hurt" if lead.high < 0 else "made no clear difference"
    gained = (
        f"Pruning {verdict} under shift. The AUC on the shifted rows goes from "
        f"{before.ood_auc:.3f} to {ours.ood_auc:.3f}, and {test}."
    )
    if ours.ood_worst_group is not None:
        gained += (
            f" In the worst group of shifted rows, accuracy goes from {before.ood_worst_group:.2f} "
            f"to {ours.ood_worst_group:.2f}."
        )
    still = _about_the_sae(result.controls)
    if ours.id_auc - ours.ood_auc > NOTABLE:
        kept = [row for row in result.latents if not row.dropped]
        silent = [
            row
            for row in kept
            if (row.shifted_firing or 0) < max(side.fires for side in row.by_class.values()) / 5
        ]
        why = ", where most of its latents hardly fire"
        why *= 2 * len(silent) > len(kept) == len(result.kept)
        still.append(
            f"The probe still does worse on the shifted rows{why}. A dense probe reaches "
            f"{dense.ood_auc:.3f} there. Run `interp-probe diagnose` to look for the cause."
        )
    return [gained, " ".join([_counts(result), *did]), " ".join(still)]


def _controls(result: PruneResult, parts: dict[str, str]) -> list[Block]:
    grouped = [p for p in parts if getattr(result.controls[0], f"{p}_worst_group") is not None][-1:]
    rows: list[list[Cell]] = [
        [
            NAMES[row.name],
            *(_auc(row, part) for part in parts),
            *(getattr(row, f"{part}_worst_group") for part in grouped),
            interval(row.ood_lead or row.id_lead) if row.name != "recommended" else None,
        ]
        for row in result.controls
    ]
    columns = [
        "Probe",
        *(f"{name} AUC" for name in parts.values()),
        *(f"Worst group, {parts[part].lower()}" for part in grouped),
        "Recommended probe's lead (95% interval)",
    ]
    note = (
        f"The last column compares {list(parts.values())[-1].lower()} AUCs. A dense probe is "
        "logistic regression on the model's activations, with no SAE."
    )
    note += " LEACE erases the shortcut from them." * any(
        r.name == "leace" for r in result.controls
    )
    note += " The worst group is the lowest accuracy in any class of any slice." * bool(grouped)
    return [
        Heading("The recommended probe beside others"),
        Table(columns, rows),
        Text(note, "note"),
        *metric_note(result.task),
    ]


def _auc(row: RankedLatent | CurvePoint | Control, part: str) -> Any:
    return row.id_auc if part == "id" else row.ood_auc


def _name(cue: JudgedCue) -> str:
    return f'{cue.name}, for "{cue.contrast}"' if cue.contrast else cue.name


def _counts(result: PruneResult) -> str:
    top = [row for row in result.latents if not row.added]
    dropped, added = sum(bool(row.dropped) for row in top), len(result.added)
    if not dropped and not added:
        return (
            f"The recommended probe keeps all {len(top)} latents, since no evidence rules any out."
        )
    kept = f"The recommended probe keeps {len(top) - dropped} of the top {len(top)} latents"
    return kept + f", and adds {added} from further down the ranking" * bool(added) + "."


def _about_concepts(result: PruneResult) -> list[str]:
    said = []
    if names := [own.name for own in result.concepts if own.repair == "balanced"]:
        said.append(
            f"Its training rows were reweighted, so that {' and '.join(names)} no longer "
            "predicts the label. That leaves an effective sample size of "
            f"{result.effective_rows:,}."
        )
    for own in result.concepts:
        if own.repair == "edited":
            said.append(
                f"Too few rows go against the link between {own.name} and the label to reweight "
                f"them, so the probe only avoids the words {listed(own.words)}. Add such rows."
            )
        elif own.spurious and not own.repair:
            said.append(
                f"The data cannot tell {own.name} from the label, since too few rows go against "
                "it, so the probe may still use it. Add such rows."
            )
    doubtful = (own for own in result.concepts if own.verdict == "unknown" and own.words)
    if unknown := [own for own in doubtful if (own.relevance or 0) < NEAR_TASK]:
        option = shlex.join(["--ignore-concept", ", ".join(unknown[0].words[:3])])
        said.append(f"It might rely on {unknown[0].name}. If that is a shortcut, add {option}.")
    return said


def _about_rewrites(result: PruneResult) -> list[str]:
    return [
        f"It also learned from {own.rows:,} model-written rewrites ({own.kind}, by "
        f"{own.written_by}), which passed a check, out of {own.asked:,}. They are in rewrites.csv."
        for own in result.augmented
    ]


def _about_the_sae(controls: list[Control]) -> list[str]:
    """Beside the best dense probe that had the same repair."""
    rivals = [row for row in controls if row.name in ("dense_balanced", "dense_augmented", "leace")]
    if not rivals:
        return []
    best = max(rivals, key=lambda row: row.ood_auc or 0)
    lead = best.ood_lead or best.id_lead
    verdict = (
        "helped"
        if lead.low > 0
        else "did not help"
        if lead.high < 0
        else "made no clear difference"
    )
    return [
        f"The SAE {verdict}: with a similar repair, a dense probe reaches {best.ood_auc:.3f} "
        "under shift."
    ]


def _about_cues(result: PruneResult) -> list[str]:
    said = []
    for cue in result.cues:
        left = cue.effects["recommended"]
        if left.moved and abs(left.change) > STILL_MOVES:
            said.append(f"Adding {cue.name} still changes its probability by {left.change:+.2f}.")
        else:
            said.append(f"It avoids {cue.name}.")
    if (auc := result.cue_free_auc) is not None:
        said.append(f"On test rows with the shortcuts cut out, its AUC is {auc:.3f}.")
        if auc < NEAR_CHANCE:
            said.append("Little else predicts the label, so pruning cannot give a good probe here.")
    if unknown := [c.name for c in result.kept_cues if c.verdict == "unknown"]:
        said.append(
            f"It might rely on {' and '.join(unknown[:3])}. The data cannot tell whether that "
            "is the "
            "task or a shortcut. If you know it to be a shortcut, name it with --ignore."
        )
    return said


def _outcome(latent: RankedLatent) -> list[Cell]:
    """The verdict with its reason, and what became of the latent."""
    verdict = latent.verdict or ("spurious" if latent.spurious else "fitting")
    judged = Text(
        f"{VERDICTS[verdict]}: {latent.reason}", "bad" if latent.spurious else "note", True
    )
    if latent.dropped:
        return [judged, Text(f"Dropped: {latent.dropped}.", "warning")]
    if latent.spurious:
        why = (
            "it was named with --keep" if latent.verdict else "that verdict was too weak to act on"
        )
        return [judged, Text(f"Kept all the same: {why}.", "warning")]
    said = "Added from further down the ranking." if latent.added else "Kept."
    if latent.against:
        return [
            judged,
            Text(f"{said} Its weight is reversed, to correct other latents.", "warning"),
        ]
    return [judged, Text(said, "good")]


def _latents(result: PruneResult, parts: dict[str, str]) -> list[Block]:
    rows: list[list[Cell]] = []
    for latent in result.latents:
        about = at_a_glance(latent)
        if latent.contrast:
            about.append(Text(f'Its AUCs are for "{latent.contrast}" against the rest.', "note"))
        about += _outcome(latent)
        rows.append(
            [
                latent.rank,
                latent.id,
                about,
                latent.score,
                *(_auc(latent, p) for p in parts),
            ]
        )
    columns = [
        "Rank",
        "Latent",
        "Description, strongest example and outcome",
        ACCURACY,
        *(f"{name} AUC" for name in parts.values()),
    ]
    who = (
        f"They were described by {voice(result.interpreter)}, and ranked by {voice(result.ranker)}."
    )
    if result.interpreter == result.ranker:
        who = f"They were described and ranked by {voice(result.ranker)}."
    note = f"{LATENT} Each AUC is of one latent alone. {who}{reliability(result.latents)}"
    return [
        Heading("Latents, most relevant first"),
        Table(
            columns, rows, terminal_rows=TERMINAL_ROWS, page_columns=["Rank", ACCURACY], clipped=2
        ),
        Text(note, "note"),
    ]


def _cues(result: PruneResult) -> list[Block]:
    kept: list[list[Cell]] = [
        [
            _name(cue),
            *(f"{rate:.0%}" for rate in reversed(cue.rates)),
            f"{VERDICTS[cue.verdict or 'unknown']}: {cue.reason}",
        ]
        for cue in result.kept_cues
    ]
    many = result.task.target == "multiclass"
    columns = [
        "Word or mark",
        *(["In that class", "In the others"] if many else ["In positives", "In negatives"]),
    ]
    title = Heading("Words and marks that go with the label, and were kept", page_only=True)
    blocks: list[Block] = [title, Table([*columns, "Why"], kept, page_only=True)] if kept else []
    if not result.cues:
        return blocks
    rows: list[list[Cell]] = [
        [
            [_name(cue), Text(cue.reason, "note", page_only=True)],
            *(f"{rate:.0%}" for rate in reversed(cue.rates)),
            *(effect(cue.effects[name]) for name in ("unpruned", "recommended")),
        ]
        for cue in result.cues
    ]
    moves = ["Effect on the unpruned probe", "Effect on the recommended one"]
    note = (
        "An effect is the change in the probe's probability when the shortcut is put into a text."
    )
    table = Table([*columns, *moves], rows, terminal_rows=TERMINAL_ROWS)
    return [Heading("Shortcuts"), table, Text(note, "note"), *blocks]


def _curve(result: PruneResult, parts: dict[str, str]) -> list[Block]:
    curve = result.curve
    dense = next(row for row in result.controls if row.name == "dense")
    shown = [row for row in curve if row.k <= 8 or row.k.bit_count() == 1 or row is curve[-1]]
    named: list[tuple[str, Any]] = [
        *((str(row.k), row) for row in shown),
        ("dense logistic", dense),
    ]
    rows: list[list[Cell]] = [[name, *(_auc(row, p) for p in parts)] for name, row in named]
    sizes = [row.k for row in curve]
    series = [
        Series(name, sizes, [_auc(row, part) for row in curve]) for part, name in parts.items()
    ]
    levels = {f"Dense, {name.lower()}": _auc(dense, part) for part, name in parts.items()}
    return [
        Heading("Refitted on the best k latents", page_only=True),
        Table(["k", *(f"{name} AUC" for name in parts.values())], rows, page_only=True),
        Figure("curve", "Latents kept", "AUC", series, levels=levels),
    ]
