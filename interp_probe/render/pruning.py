"""The report of `prune`."""

import shlex
from typing import Any

from interp_probe.errors import counted, listed
from interp_probe.render.blocks import Block, Cell, Figure, Heading, Series, Table, Text
from interp_probe.render.common import (
    description,
    effect,
    excerpt,
    interval,
    metric_note,
    opening,
    voice,
)
from interp_probe.render.concepts import VERDICTS, concepts
from interp_probe.render.latents import SCORES_NOTE, card
from interp_probe.render.slices import breakdown
from interp_probe.results.pruning import Control, CurvePoint, JudgedCue, PruneResult, RankedLatent

NAMES = {
    "recommended": "Recommended",
    "unpruned": "Unpruned",
    "random": "Pruned at random",
    "dense": "Dense logistic",
    "cue_deleted": "Cue deleted from the text",
    "dense_balanced": "Dense, on balanced rows",
    "dense_augmented": "Dense, with the rewrites",
    "leace": "Dense, with it erased (LEACE)",
}
TERMINAL_ROWS = 8
STILL_MOVES = 0.1  # of probability
NEAR_CHANCE = 0.6
NOTABLE = 0.03  # of AUC


def prune(result: PruneResult) -> list[Block]:
    parts = {"id": "Test", "ood": "Shifted"} if result.split.shifted else {"id": "Test"}
    title, *about = opening("Pruning", result.task)
    blocks = [title, Text(conclusion(result), "verdict"), *about]
    blocks += concepts(result.concepts) + _latents(result, parts) + _cues(result)
    blocks += _curve(result, parts)
    last = list(parts)[-1]
    worst = [f"{last}_worst_group"] * (
        getattr(result.controls[0], f"{last}_worst_group") is not None
    )
    if not worst and result.controls[0].id_worst_group is not None:
        last, worst = "id", ["id_worst_group"]
    rows: list[list[Cell]] = [
        [
            NAMES[row.name],
            *(_auc(row, part) for part in parts),
            *(getattr(row, name) for name in worst),
            interval(row.ood_lead or row.id_lead) if row.name != "recommended" else None,
        ]
        for row in result.controls
    ]
    lead = f"The recommended probe's lead in {list(parts.values())[-1].lower()} AUC (95% interval)"
    blocks += [
        Heading("The recommended probe beside others"),
        Table(
            [
                "Probe",
                *(f"{name} AUC" for name in parts.values()),
                *(f"Worst group, {parts[last].lower()}" for _ in worst),
                lead,
            ],
            rows,
        ),
    ]
    if worst:
        blocks.append(
            Text("The worst group is the lowest accuracy in any class of any slice.", "note")
        )
    blocks += metric_note(result.task) + breakdown(
        result, result.confusion, "the recommended probe"
    )
    blocks += [Heading("Evidence", page_only=True), Text(SCORES_NOTE, "note", page_only=True)]
    for latent in result.latents:
        blocks += card(latent, f"Rank {latent.rank}: latent {latent.id}", page_only=True)
    if result.added and result.latents[0].verdict is None:  # before they were judged like the rest
        added: list[list[Cell]] = [[row.id, row.description] for row in result.added]
        blocks.append(Heading("Latents added from further down", page_only=True))
        blocks.append(Table(["Latent", "Local description, unscored"], added, page_only=True))
    return blocks


def conclusion(result: PruneResult) -> str:
    by_name = {row.name: row for row in result.controls}
    ours, before, dense = (by_name[name] for name in ("recommended", "unpruned", "dense"))
    said = [
        _counts(result),
        *_about_concepts(result),
        *_about_cues(result),
        *_about_rewrites(result),
    ]
    if ours.ood_auc is None:
        said.append(f"Its test AUC is {ours.id_auc:.3f}, against {before.id_auc:.3f} unpruned.")
        if result.cues or any(own.repair for own in result.concepts):
            said.append(
                "The test rows hold the same shortcut, so a lower figure there is to be expected."
            )
        return " ".join([*said, "To measure what pruning gains, give --shifted FILE."])

    said.append(
        f"Its AUC is {ours.id_auc:.3f} on the test rows and {ours.ood_auc:.3f} under shift."
    )
    lead = before.ood_lead or before.id_lead
    if lead.low > 0:
        said.append(f"Pruning helped under shift: it changed the AUC by {interval(lead)}.")
    elif lead.high < 0:
        said.append(f"Pruning hurt under shift: it changed the AUC by {interval(lead)}.")
    else:
        said.append("Pruning made no clear difference under shift.")
    if ours.ood_worst_group is not None:
        said.append(
            f"In the worst group, accuracy goes from {before.ood_worst_group:.2f} to "
            f"{ours.ood_worst_group:.2f}."
        )
    said += _about_the_sae(result.controls)
    if ours.id_auc - ours.ood_auc > NOTABLE:
        kept = [row for row in result.latents if not row.dropped]
        silent = [
            row
            for row in kept
            if (row.shifted_firing or 0) < max(side.fires for side in row.by_class.values()) / 5
        ]
        why = (
            f"{len(silent)} of the {len(kept)} kept latents fall nearly silent and "
            if 2 * len(silent) > len(kept) == len(result.kept)
            else ""
        )
        said.append(
            f"A fall remains under shift, where {why}the plain dense probe "
            f"reaches {dense.ood_auc:.3f}. `interp-probe diagnose` looks for the cause."
        )
    return " ".join(said)


def _auc(row: RankedLatent | CurvePoint | Control, part: str) -> Any:
    return row.id_auc if part == "id" else row.ood_auc


def _name(cue: JudgedCue) -> str:
    return f'{cue.name}, for "{cue.contrast}"' if cue.contrast else cue.name


def _counts(result: PruneResult) -> str:
    top = [row for row in result.latents if not row.added]
    dropped, added = sum(bool(row.dropped) for row in top), len(result.added)
    if not dropped and not added:
        return f"The recommended probe keeps all {len(top)} latents: no evidence rules any out."
    return (
        f"The recommended probe has {counted(len(result.kept), 'latent', 'latents')}: of the "
        f"top {len(top)} it drops {dropped}, and it adds {added or 'none'} from further down."
    )


def _about_concepts(result: PruneResult) -> list[str]:
    said = []
    if names := [own.name for own in result.concepts if own.repair == "balanced"]:
        said.append(
            f"It learned from rows weighted to even out {' and '.join(names)} across the classes; "
            f"so weighted, they are worth {result.effective_rows:,} rows."
        )
    for own in result.concepts:
        if own.repair == "edited":
            said.append(
                f"Too few rows go against {own.name} to balance it, so the probe only avoids the "
                f"words {listed(own.words)}. Add such rows."
            )
        elif own.spurious and not own.repair:
            said.append(
                f"The data cannot tell {own.name} from the label, since too few rows go against "
                "it, so the probe may still use it. Add such rows."
            )
    if unknown := [own for own in result.concepts if own.verdict == "unknown" and own.words]:
        option = shlex.join(["--ignore-concept", ", ".join(unknown[0].words[:3])])
        said.append(f"It may use {unknown[0].name}: if that is no part of the task, add {option}.")
    return said


def _about_rewrites(result: PruneResult) -> list[str]:
    return [
        f"It also learned from {own.rows:,} model-written rewrites ({own.kind}, by "
        f"{own.written_by}), those of {own.asked:,} that passed a check. See rewrites.csv."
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
        f"The SAE {verdict}: a dense probe with a like repair reaches an AUC of {best.ood_auc:.3f}."
    ]


def _about_cues(result: PruneResult) -> list[str]:
    said = []
    for cue in result.cues:
        left = cue.effects["recommended"]
        if left.moved and abs(left.change) > STILL_MOVES:
            said.append(f"It still responds to {cue.name}, by {left.change:+.2f} in score.")
        else:
            said.append(f"It avoids {cue.name}.")
    if (auc := result.cue_free_auc) is not None:
        said.append(f"With that cut out of the test rows, its AUC is {auc:.3f}.")
        if auc < NEAR_CHANCE:
            said.append("Little else predicts the label, so pruning cannot give a good probe here.")
    if unknown := [c.name for c in result.kept_cues if c.verdict == "unknown"]:
        said.append(
            f"It may use {' and '.join(unknown[:3])}: the data cannot tell whether that is the "
            "task or a shortcut, so rule it out with --ignore if you know."
        )
    return said


def _outcome(latent: RankedLatent) -> list[Cell]:
    """The verdict with its reason, and what became of the latent."""
    verdict = latent.verdict or ("spurious" if latent.spurious else "fitting")
    judged = Text(f"{VERDICTS[verdict]}: {latent.reason}", "bad" if latent.spurious else "note")
    if latent.dropped:
        return [judged, Text(f"Dropped: {latent.dropped}.", "warning")]
    if latent.spurious:
        why = "named with --keep" if latent.verdict else "that verdict was too weak to act on"
        return [judged, Text(f"Kept all the same: {why}.", "warning")]
    said = "Added from further down." if latent.added else "Kept."
    if latent.against:
        return [judged, Text(f"{said} Its weight opposes it, since it corrects others.", "warning")]
    return [judged, Text(said, "good")]


def _latents(result: PruneResult, parts: dict[str, str]) -> list[Block]:
    rows: list[list[Cell]] = []
    for latent in result.latents:
        about: list[Cell] = [description(latent)]
        examples = [
            e for view in latent.views.values() for e in view.examples if e.quantile == "top"
        ]
        about += [excerpt(example, latent.peak) for example in examples[:2]]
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
        "Description, examples and reason",
        "Accuracy of description",
        *(f"{name} AUC" for name in parts.values()),
    ]
    who = f"Described by {voice(result.interpreter)}; ranked by {voice(result.ranker)}."
    if result.interpreter == result.ranker:
        who = f"Described and ranked by {voice(result.ranker)}."
    return [
        Heading("Latents"),
        Text(
            f"A latent is one feature of the SAE. Each AUC is of that latent alone. {who}", "note"
        ),
        Table(columns, rows, terminal_rows=TERMINAL_ROWS),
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
        "Cue",
        *(["In that class", "In the others"] if many else ["In positives", "In negatives"]),
    ]
    blocks: list[Block] = (
        [Heading("Cues that were kept"), Table([*columns, "Why"], kept)] if kept else []
    )
    if not result.cues:
        return blocks
    rows: list[list[Cell]] = [
        [
            [_name(cue), Text(cue.reason, "note")],
            *(f"{rate:.0%}" for rate in reversed(cue.rates)),
            *(effect(cue.effects[name]) for name in ("unpruned", "recommended")),
        ]
        for cue in result.cues
    ]
    moves = ["Moves the unpruned probe by", "Moves the recommended one by"]
    return [Heading("Shortcuts"), Table([*columns, *moves], rows), *blocks]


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
