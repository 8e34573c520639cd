"""The report of `audit`."""

from collections import Counter

from interp_probe.render.blocks import (
    Block,
    Cell,
    Figure,
    Heading,
    Marked,
    Series,
    Table,
    Text,
    Tone,
)
from interp_probe.render.common import effect, opening, voice
from interp_probe.render.latents import transcript
from interp_probe.runs.records import Record

TONES: dict[str, Tone] = {"high": "bad", "medium": "warning", "low": "note"}
TERMINAL_FINDINGS = 8


def audit(record: Record) -> list[Block]:
    if "tasks" in record:
        return _benchmark(record)
    task, findings = record["task"], record["findings"]
    classes = ", ".join(f'"{name}" {count:,}' for name, count in list(task["classes"].items())[:12])
    blocks: list[Block] = [
        Heading(f"Audit: {task['name']}", 1),
        Text(_verdict(record), "verdict"),
        Text(f"{task['rows']:,} rows, {task['distinct']:,} distinct texts. Classes: {classes}."),
    ]
    if len(task["classes"]) == 2:
        blocks += opening("", record)[1:]
    if findings:
        rows: list[list[Cell]] = [[_severity(finding), finding["summary"]] for finding in findings]
        table = Table(["Severity", "Finding"], rows, terminal_rows=TERMINAL_FINDINGS)
        blocks += [Heading("Findings"), table]
    blocks += _plots(record) + _worth(record)
    if findings:
        blocks.append(Heading("Evidence", page_only=True))
    for finding in findings:
        blocks += _evidence(finding)
    blocks += _judges(record) + _review(record)
    if record.get("agent"):
        blocks += [
            Heading("The agent's search for cues", page_only=True),
            transcript(record["agent"]),
        ]
    cleaned = (
        f" cleaned.jsonl keeps {record['cleaned_rows']:,} rows."
        if record["cleaned_rows"] is not None
        else ""
    )
    return [
        *blocks,
        Text(
            f"Cues were judged by {voice(record['interpreter'])}. rows.csv scores every "
            f"row.{cleaned}",
            "note",
        ),
    ]


def _severity(finding: Record) -> Text:
    return Text(finding["severity"], TONES[finding["severity"]])


def _verdict(record: Record) -> str:
    findings = record["findings"]
    counts = Counter(finding["severity"] for finding in findings)
    tally = ", ".join(f"{counts[severity]} {severity}" for severity in TONES if counts[severity])
    if counts["high"]:
        kinds = dict.fromkeys(
            f["kind"].replace("_", " ") for f in findings if f["severity"] == "high"
        )
        return f"Fix before training: {', '.join(kinds)}. Findings: {tally}."
    if any(check["status"] == "failed" for check in record["checks"]):
        return f"No verdict, since a check failed. Findings so far: {tally or 'none'}."
    labels = record.get("labels", {})
    if not labels.get("predictable", True):
        return f"These labels cannot be predicted from the text. Findings: {tally}."
    unseen = " Wrong labels that follow a pattern cannot be seen, and may be many." * bool(labels)
    return f"The checks that ran found nothing severe.{unseen} Findings: {tally or 'none'}."


def _plots(record: Record) -> list[Block]:
    plots: list[Block] = []
    if cues := [f["details"] for f in record["findings"] if f["kind"] == "shortcut"]:
        names = [f"latent {c['latent']}" if "latent" in c else c["cue"]["name"] for c in cues]
        classes = {cue["class"] for cue in cues}
        inside = f'"{classes.pop()}" rows' if len(classes) == 1 else "Rows of the class"
        series = [
            Series(name, names, [cue["rates"][side] for cue in cues])
            for side, name in ((1, inside), (0, "Other rows"))
        ]
        plots.append(Figure("shortcuts", "Share of rows with the cue", "Shortcuts", series, "bars"))
    counts = record.get("labels", {}).get("histogram", [])
    if any(counts[1:]):
        tenths = range(1, len(counts))
        above = Series("Rows", [i / len(counts) for i in tenths], [sum(counts[i:]) for i in tenths])
        plots.append(Figure("suspects", "Label error score", "Rows at or above it", [above]))
    return plots


def _worth(record: Record) -> list[Block]:
    """What the audit could have seen, and what it did not look at."""
    blocks: list[Block] = [Heading("What this audit can see")]
    if test := record.get("self_check"):
        low, high = test["cue_rates"]
        blocks.append(
            Text(
                f"Of {test['flips']} labels flipped in a copy of this data, it flagged "
                f"{test['flips_flagged']}, and put {test['flips_in_top_tenth']} in its most "
                f"suspect tenth. It {'found' if test['cue_found'] else 'missed'} a word planted "
                f"in {high:.0%} of one class and {low:.0%} of the rest."
            )
        )
    ran = [check["name"] for check in record["checks"] if check["status"] == "ran"]
    blocks.append(Text(f"Ran: {', '.join(ran)}.", "note"))
    for check in record["checks"]:
        if check["status"] != "ran":
            tone: Tone = "warning" if check["status"] == "failed" else "note"
            blocks.append(
                Text(
                    f"{check['status'].capitalize()}: {check['name']}, since {check['why']}.", tone
                )
            )
    return blocks


def _evidence(finding: Record) -> list[Block]:
    details = finding["details"]
    title = finding["kind"].replace("_", " ").capitalize()
    if "cue" in details:
        title += (
            f": latent {details['latent']}"
            if "latent" in details
            else f": {details['cue']['name']}"
        )
    blocks: list[Block] = [
        Heading(f"{title} ({finding['severity']})", 3, True),
        Text(finding["summary"], page_only=True),
    ]
    if test := details.get("edit_test"):
        leans = (
            "so it leans on this cue"
            if details["dense_leans"]
            else "which is no clear sign that it leans on this cue"
        )
        text = (
            f"Edit test on {test['rows']} rows: {details['cue']['name']} moves a dense probe's "
            f'probability of "{details["class"]}" by {effect(test)}, {leans}.'
        )
        blocks.append(Text(text, page_only=True))
    if finding["examples"]:
        rows = [[e["row"], e["label"], Marked(e["text"], e["marks"])] for e in finding["examples"]]
        blocks.append(Table(["Row", "Label", "Text"], rows, page_only=True))
    return [*blocks, Text(f"What to do: {finding['advice']}", "good", page_only=True)]


def _judges(record: Record) -> list[Block]:
    if not (judged := record.get("judges")):
        return []
    note = (
        f"{', '.join(judged['judges'])} dispute {judged['disputed']} of "
        f"{judged['random_rows']} rows chosen at random. Their votes are model-labelled. "
        "Accuracy of probes trained on the "
        "original labels:"
    )
    rows = [list(probe.values()) for probe in judged["probes"]]
    return [
        Heading("Judges"),
        Text(note),
        Table(["Probe", "Original labels", "Voted labels", "Disputed rows"], rows),
    ]


def _review(record: Record) -> list[Block]:
    if not (review := record.get("review")):
        return []
    votes = ["voted"] if record.get("judges") else []
    rows = [
        [
            e["row"],
            e["score"],
            e["label"],
            e["suggested"],
            *(e.get(key) for key in votes),
            Marked(e["text"], e["marks"]),
            e["reason"],
        ]
        for e in review
    ]
    columns = ["Row", "Score", "Label", "Suggested", *(key.title() for key in votes), "Text", "Why"]
    note = (
        "The score orders the rows by suspicion. It counts only mistakes made at random, so rows "
        "with low scores may well be wrong too. Rows count from 0, under the header. "
        "Latents here are described locally, and unscored."
    )
    return [
        Heading("Rows to review", page_only=True),
        Text(note, "note", True),
        Table(columns, rows, page_only=True, sortable=True),
    ]


def _benchmark(record: Record) -> list[Block]:
    rows: list[list[Cell]] = []
    for task in record["tasks"]:
        own = [finding for finding in record["findings"] if finding["task"] == task["task"]]
        counts = Counter(finding["severity"] for finding in own)
        worst = (
            Text("A check failed.", "warning")
            if task["failed_checks"]
            else own[0]["summary"]
            if own
            else None
        )
        rate = task["labels"] and task["labels"]["estimated_rate"]
        rows.append([task["task"], counts["high"], counts["medium"], rate, worst])
    troubled = sum(row[1] != 0 for row in rows)
    return [
        Heading(f"Audit of {len(rows)} tasks", 1),
        Text(
            f"{troubled} of {len(rows)} tasks have a severe finding. `audit --task NAME` gives the "
            "evidence.",
            "verdict",
        ),
        Table(["Task", "High", "Medium", "Least error rate", "Worst finding"], rows, sortable=True),
    ]
