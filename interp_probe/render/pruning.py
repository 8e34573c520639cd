"""The report of `prune`."""

from interp_probe.records import Record
from interp_probe.render.blocks import Block, Cell, Figure, Heading, Series, Table, Text
from interp_probe.render.common import description, effect, excerpt, interval, opening, voice
from interp_probe.render.latents import SCORES_NOTE, card

NAMES = {
    "recommended": "Recommended",
    "unpruned": "Unpruned",
    "random": "Pruned at random",
    "dense": "Dense logistic",
    "cue_deleted": "Cue deleted from the text",
}
TERMINAL_ROWS = 10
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
    if record["added"]:
        added = [[row["id"], row["description"]] for row in record["added"]]
        blocks.append(Heading("Latents added from further down", page_only=True))
        blocks.append(Table(["Latent", "Local description, unscored"], added, page_only=True))
    return blocks


def conclusion(record: Record) -> str:
    by_name = {row["name"]: row for row in record["controls"]}
    ours, before, dense = (by_name[name] for name in ("recommended", "unpruned", "dense"))
    total, dropped = len(record["latents"]), sum(bool(row["dropped"]) for row in record["latents"])
    added = f" and adds {len(record['added'])}" if record["added"] else ""
    said = [f"The recommended probe drops {dropped} of the {total} latents{added}."]
    if not dropped and not added:
        said = [
            f"There is no evidence against any of the {total} latents that outweighs its use, so "
            "all are kept."
        ]
    if record["cues"]:
        said.append(f"It avoids {' and '.join(cue['name'] for cue in record['cues'])}.")
        if ours["id_auc"] < NEAR_CHANCE:
            said.append(
                "Little else predicts the label, so pruning cannot give a good probe here. If that "
                "is the task itself, say so with --description."
            )
    if (allowed := record["allowed_cues"][:3]) and not record["task"]["description"]:
        said.append(
            f"It still uses {' and '.join(allowed)}: add --description to have that judged, or "
            "--ignore to rule it out."
        )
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
            r for r in kept if r["shifted_firing"] < min(r["by_class"]["positive"]["fires"], 1) / 5
        ]
        why = (
            f"{len(silent)} of the {len(kept)} kept latents fall nearly silent there, and "
            if 2 * len(silent) > len(kept)
            else ""
        )
        said.append(
            f"A fall remains: {why}the dense probe "
            f"reaches {dense['ood_auc']:.3f}. `interp-probe diagnose` apportions it."
        )
    return " ".join(said)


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
        about.append(
            Text(
                "Spurious. " * latent["spurious"] + latent["reason"],
                "bad" if latent["spurious"] else "note",
            )
        )
        about.append(
            Text(f"Dropped: {latent['dropped']}.", "warning")
            if latent["dropped"]
            else Text("Kept.", "good")
        )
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
    if not record["cues"]:
        return []
    rows: list[list[Cell]] = [
        [
            [cue["name"], Text(cue["reason"], "note")],
            *(f"{rate:.0%}" for rate in reversed(cue["rates"])),
            *(effect(cue["effects"][name]) for name in ("unpruned", "recommended")),
        ]
        for cue in record["cues"]
    ]
    columns = [
        "Cue",
        "In positives",
        "In negatives",
        "Moves the unpruned probe by",
        "And the recommended",
    ]
    return [Heading("Shortcuts"), Table(columns, rows)]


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
