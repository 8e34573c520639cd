"""The report of `prune`."""

from interp_probe.render.blocks import Block, Cell, Figure, Heading, Series, Table, Text
from interp_probe.render.common import description, effect, excerpt, interval, opening, voice
from interp_probe.render.latents import SCORES_NOTE, card
from interp_probe.runs.records import Record

NAMES = {
    "recommended": "Recommended",
    "unpruned": "Unpruned",
    "random": "Pruned at random",
    "dense": "Dense logistic",
    "cue_deleted": "Cue deleted from the text",
}
VERDICTS = {"spurious": "Spurious", "fitting": "Fits the task", "unknown": "No verdict"}
TERMINAL_ROWS = 10
STILL_MOVES = 0.1  # of probability
NEAR_CHANCE = 0.6
NOTABLE = 0.03  # of AUC


def prune(record: Record) -> list[Block]:
    parts = {"id": "Test", "ood": "Shifted"} if record["split"]["shifted"] else {"id": "Test"}
    verdict = conclusion(record)
    blocks = [*opening("Pruning", record), Text(verdict, "verdict", page_only=True)]
    blocks += _latents(record, parts) + _cues(record) + _curve(record, parts)
    rows = [
        [NAMES[row["name"]]]
        + [row[f"{part}_auc"] for part in parts]
        + [interval(row[f"{list(parts)[-1]}_lead"]) if row["name"] != "recommended" else None]
        for row in record["controls"]
    ]
    lead = f"Recommended leads by, {list(parts.values())[-1].lower()} (95% interval)"
    blocks += [
        Heading("Controls"),
        Table(["Probe", *(f"{name} AUC" for name in parts.values()), lead], rows),
    ]
    blocks += [Heading("Conclusion"), Text(verdict, "verdict")]
    blocks += [Heading("Evidence", page_only=True), Text(SCORES_NOTE, "note", page_only=True)]
    for latent in record["latents"]:
        blocks += card(latent, f"Rank {latent['rank']}: latent {latent['id']}", page_only=True)
    if record["added"] and "kept_cues" not in record:  # before they were judged like the rest
        added = [[row["id"], row["description"]] for row in record["added"]]
        blocks.append(Heading("Latents added from further down", page_only=True))
        blocks.append(Table(["Latent", "Local description, unscored"], added, page_only=True))
    return blocks


def conclusion(record: Record) -> str:
    by_name = {row["name"]: row for row in record["controls"]}
    ours, before, dense = (by_name[name] for name in ("recommended", "unpruned", "dense"))
    said = [_counts(record), *_about_cues(record)]
    if ours["ood_auc"] is None:
        said.append(
            f"Its test AUC is {ours['id_auc']:.3f}, against {before['id_auc']:.3f} unpruned."
        )
        if record["cues"]:
            said.append(
                "The test rows hold the same shortcut, so a lower figure there is to be expected."
            )
        return " ".join([*said, "To measure what pruning gains, give --shifted FILE."])

    said.append(
        f"Its AUC is {ours['id_auc']:.3f} on the test rows and {ours['ood_auc']:.3f} under shift."
    )
    lead = before["ood_lead"]
    if lead["low"] > 0:
        said.append(f"Pruning helped under shift: {interval(lead)}.")
    elif lead["high"] < 0:
        said.append(f"Pruning hurt under shift: {interval(lead)}.")
    else:
        said.append("Pruning made no clear difference under shift.")
    if ours["id_auc"] - ours["ood_auc"] > NOTABLE:
        kept = [row for row in record["latents"] if not row["dropped"]]
        silent = [
            row
            for row in kept
            if row["shifted_firing"] < max(side["fires"] for side in row["by_class"].values()) / 5
        ]
        why = (
            f"{len(silent)} of the {len(kept)} kept latents fall nearly silent there, and "
            if 2 * len(silent) > len(kept) == len(record["kept"])
            else ""
        )
        said.append(
            f"A fall remains: {why}the dense probe "
            f"reaches {dense['ood_auc']:.3f}. `interp-probe diagnose` looks for the cause."
        )
    return " ".join(said)


def _counts(record: Record) -> str:
    top = [row for row in record["latents"] if not row.get("added")]
    dropped, added = sum(bool(row["dropped"]) for row in top), len(record["added"])
    if not dropped and not added:
        return f"The recommended probe keeps all {len(top)} latents: no evidence rules any out."
    return (
        f"The recommended probe has {len(record['kept'])} latents: of the top {len(top)} it drops "
        f"{dropped}, and it adds {added or 'none'} from further down."
    )


def _about_cues(record: Record) -> list[str]:
    said = []
    for cue in record["cues"]:
        left = cue["effects"]["recommended"]
        if left["moved"] and abs(left["change"]) > STILL_MOVES:
            said.append(f"It still responds to {cue['name']}, by {left['change']:+.2f} in score.")
        else:
            said.append(f"It avoids {cue['name']}.")
    if (auc := record.get("cue_free_auc")) is not None:
        said.append(f"With that cut out of the test rows, its AUC is {auc:.3f}.")
        if auc < NEAR_CHANCE:
            said.append("Little else predicts the label, so pruning cannot give a good probe here.")
    if unknown := [c["name"] for c in record.get("kept_cues", []) if c["verdict"] == "unknown"]:
        said.append(
            f"It may use {' and '.join(unknown[:3])}: the data cannot tell whether that is the "
            "task or a shortcut, so rule it out with --ignore if you know."
        )
    return said


def _outcome(latent: Record) -> list[Cell]:
    """The verdict with its reason, and what became of the latent."""
    verdict = latent.get("verdict", "spurious" if latent["spurious"] else "fitting")
    judged = Text(
        f"{VERDICTS[verdict]}: {latent['reason']}", "bad" if latent["spurious"] else "note"
    )
    if latent["dropped"]:
        return [judged, Text(f"Dropped: {latent['dropped']}.", "warning")]
    if latent["spurious"]:
        why = "named with --keep" if "verdict" in latent else "that verdict was too weak to act on"
        return [judged, Text(f"Kept all the same: {why}.", "warning")]
    return [judged, Text("Added from further down." if latent.get("added") else "Kept.", "good")]


def _latents(record: Record, parts: dict[str, str]) -> list[Block]:
    rows: list[list[Cell]] = []
    for latent in record["latents"]:
        about: list[Cell] = [description(latent)]
        examples = [
            e
            for view in latent["views"].values()
            for e in view["examples"]
            if e["quantile"] == "top"
        ]
        about += [excerpt(example, latent["peak"]) for example in examples[:2]]
        about += _outcome(latent)
        rows.append(
            [
                latent["rank"],
                latent["id"],
                about,
                latent["score"],
                *(latent[f"{p}_auc"] for p in parts),
            ]
        )
    columns = [
        "Rank",
        "Latent",
        "Description, examples and reason",
        "Score",
        *(f"{name} AUC" for name in parts.values()),
    ]
    who = f"Described by {voice(record['interpreter'])}; ranked by {voice(record['ranker'])}."
    if record["interpreter"] == record["ranker"]:
        who = f"Described and ranked by {voice(record['ranker'])}."
    return [
        Heading("Latents"),
        Text(who, "note"),
        Table(columns, rows, terminal_rows=TERMINAL_ROWS),
    ]


def _cues(record: Record) -> list[Block]:
    kept: list[list[Cell]] = [
        [
            cue["name"],
            *(f"{rate:.0%}" for rate in reversed(cue["rates"])),
            f"{VERDICTS[cue['verdict']]}: {cue['reason']}",
        ]
        for cue in record.get("kept_cues", [])
    ]
    columns = ["Cue", "In positives", "In negatives"]
    blocks: list[Block] = (
        [Heading("Cues that were kept"), Table([*columns, "Why"], kept)] if kept else []
    )
    if not record["cues"]:
        return blocks
    rows: list[list[Cell]] = [
        [
            [cue["name"], Text(cue["reason"], "note")],
            *(f"{rate:.0%}" for rate in reversed(cue["rates"])),
            *(effect(cue["effects"][name]) for name in ("unpruned", "recommended")),
        ]
        for cue in record["cues"]
    ]
    moves = ["Moves the unpruned probe by", "Moves the recommended one by"]
    return [Heading("Shortcuts"), Table([*columns, *moves], rows), *blocks]


def _curve(record: Record, parts: dict[str, str]) -> list[Block]:
    curve = record["curve"]
    dense = next(row for row in record["controls"] if row["name"] == "dense")
    shown = [row for row in curve if row["k"] <= 8 or row["k"].bit_count() == 1 or row is curve[-1]]
    rows = [
        [str(row.get("k", "dense logistic")), *(row[f"{p}_auc"] for p in parts)]
        for row in [*shown, dense]
    ]
    sizes = [row["k"] for row in curve]
    series = [
        Series(name, sizes, [row[f"{part}_auc"] for row in curve]) for part, name in parts.items()
    ]
    levels = {f"Dense, {name.lower()}": dense[f"{part}_auc"] for part, name in parts.items()}
    return [
        Heading("Refitted on the best k latents"),
        Table(["k", *(f"{name} AUC" for name in parts.values())], rows),
        Figure("curve", "Latents kept", "AUC", series, levels=levels),
    ]
