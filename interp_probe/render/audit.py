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
from interp_probe.render.common import effect, metric, opening, voice
from interp_probe.render.latents import transcript
from interp_probe.render.slices import slices
from interp_probe.results.audit import AuditResult, Finding, Severity, Shortcut

TONES: dict[Severity, Tone] = {"high": "bad", "medium": "warning", "low": "note"}
TERMINAL_FINDINGS = 8


def audit(result: AuditResult) -> list[Block]:
    if not result.task:
        return _benchmark(result)
    task, findings = result.task, result.findings
    classes = ", ".join(f'"{name}" {count:,}' for name, count in list(task.classes.items())[:12])
    sizes = f"The data has {task.rows:,} rows, with {task.distinct:,} distinct texts."
    sizes += f" The rows in each class are: {classes}." * bool(classes)
    blocks = [*opening("Audit", _verdict(result), task), Text(sizes, "note")]
    if findings:
        rows: list[list[Cell]] = [[_severity(finding), finding.summary] for finding in findings]
        table = Table(["Severity", "Finding"], rows, terminal_rows=TERMINAL_FINDINGS)
        blocks += [Heading("Findings"), table]
    blocks += _confusions(result) + slices(
        result.slices, task.columns.slice if task.columns else None
    )
    blocks += _plots(result) + _worth(result)
    if findings:
        blocks.append(Heading("Evidence", page_only=True))
    for finding in findings:
        blocks += _evidence(finding)
    if result.task_cues:
        why = "These go with the label, but seem to be the task itself, or are too weak to matter."
        blocks += [
            Heading("Words that go with the label, but are not shortcuts", page_only=True),
            Table([why], [[cue] for cue in result.task_cues], page_only=True),
        ]
    blocks += _judges(result) + _review(result)
    if result.agent:
        blocks += [
            Heading("The agent's search for cues", page_only=True),
            transcript(result.agent),
        ]
    cleaned = (
        f" cleaned.jsonl keeps {result.cleaned_rows:,} rows."
        if result.cleaned_rows is not None
        else ""
    )
    return [
        *blocks,
        Text(
            f"Shortcuts were judged by {voice(result.interpreter)}. rows.csv scores every "
            f"row.{cleaned}",
            "note",
        ),
    ]


def _severity(finding: Finding) -> Text:
    return Text(finding.severity, TONES[finding.severity])


def _verdict(result: AuditResult) -> list[str]:
    """The worst that was found, and what to do first."""
    findings, labels = result.findings, result.labels
    counts = Counter(finding.severity for finding in findings)
    tally = ", ".join(f"{counts[severity]} {severity}" for severity in TONES if counts[severity])
    tally = f"The findings by severity are: {tally}." if tally else "There are no findings."
    measured = labels is not None and labels.low is not None
    if counts["high"]:
        kinds = dict.fromkeys(f.kind.replace("_", " ") for f in findings if f.severity == "high")
        said = f"Fix before training: {', '.join(kinds)}. {tally}"
        return [said, f"Do this first: {_first(findings[0])}"]
    if any(check.status == "failed" for check in result.checks):
        return [f"There is no verdict, since a check failed. {tally}"]
    start = "The checks that ran found nothing severe."
    if labels and not labels.predictable:
        start = "These labels cannot be predicted from the text."
    elif labels and labels.r2 is not None and any(f.kind == "unpredictable" for f in findings):
        start += " The numbers themselves could not be checked."
    if result.to_review and not measured:
        return [
            f"The number of wrong labels is unknown until you review a sample. {start} {tally}",
            f"Do this first: give the right label for the {result.to_review} rows in report.html "
            "or review.csv, and run the audit again with --reviewed review.csv.",
        ]
    return [f"{start} {tally}", f"Do this first: {_first(findings[0])}" if counts["medium"] else ""]


def _first(finding: Finding) -> str:
    cue = f"Look at {finding.details.cue.name}. " if isinstance(finding.details, Shortcut) else ""
    advice = cue + finding.advice
    return advice[:1].lower() + advice[1:]


def _confusions(result: AuditResult) -> list[Block]:
    review = result.labels.review if result.labels else None
    if not (review and review.confusions):
        return []
    rows: list[list[Cell]] = [[own.label, own.true, own.rows] for own in review.confusions]
    return [
        Heading("Classes that are confused"),
        Table(["Labelled", "Should be", "Estimated rows"], rows),
    ]


def _plots(result: AuditResult) -> list[Block]:
    plots: list[Block] = []
    if cues := [f.details for f in result.findings if isinstance(f.details, Shortcut)]:
        names = [f"latent {c.latent}" if c.latent is not None else c.cue.name for c in cues]
        classes = {cue.label for cue in cues}
        inside = f'"{classes.pop()}" rows' if len(classes) == 1 else "Rows of the class"
        series = [
            Series(name, names, [cue.rates[side] for cue in cues])
            for side, name in ((1, inside), (0, "Other rows"))
        ]
        plots.append(Figure("shortcuts", "Share of rows with the cue", "Shortcuts", series, "bars"))
    counts = result.labels.histogram if result.labels else []
    if any(counts[1:]):
        tenths = range(1, len(counts))
        above = Series("Rows", [i / len(counts) for i in tenths], [sum(counts[i:]) for i in tenths])
        plots.append(Figure("suspects", "Label error score", "Rows at or above it", [above]))
    return plots


def _worth(result: AuditResult) -> list[Block]:
    """What the audit could have seen, and what it did not look at."""
    blocks: list[Block] = [Heading("What this audit can see")]
    if test := result.self_check:
        low, high = test.cue_rates
        blocks.append(
            Text(
                f"To test itself, the audit flipped {test.flips} labels in a copy of this data. It "
                f"flagged {test.flips_flagged} of those, and put {test.flips_in_top_tenth} in the "
                f"most suspect tenth of the rows. It {'found' if test.cue_found else 'missed'} "
                "a test word that it had planted "
                f"in {high:.0%} of one class and {low:.0%} of the rest."
            )
        )
    if result.sides and result.task:
        alone = "; ".join(f'"{own.column}" {own.score.value:.2f}' for own in result.sides)
        blocks.append(Text(f"The {metric(result.task)} of each side of the pairs, alone: {alone}."))
    ran = [check.name for check in result.checks if check.status == "ran"]
    blocks.append(Text(f"These checks ran: {', '.join(ran)}.", "note"))
    for check in result.checks:
        if check.status != "ran":
            tone: Tone = "warning" if check.status == "failed" else "note"
            said = f"{check.status.capitalize()}: {check.name}, since {check.why}."
            blocks.append(Text(said, tone))
    return blocks


def _evidence(finding: Finding) -> list[Block]:
    details = finding.details
    title = finding.kind.replace("_", " ").capitalize()
    if isinstance(details, Shortcut):
        title += (
            f": latent {details.latent}" if details.latent is not None else f": {details.cue.name}"
        )
    blocks: list[Block] = [
        Heading(f"{title} ({finding.severity})", 3, True),
        Text(finding.summary, page_only=True),
    ]
    if isinstance(details, Shortcut):
        test = details.edit_test
        leans = (
            "so it leans on this cue"
            if details.dense_leans
            else "which is no clear sign that it leans on this cue"
        )
        text = (
            f"Edit test on {test.rows} rows: {details.cue.name} moves a dense probe's "
            f'probability of "{details.label}" by {effect(test)}, {leans}.'
        )
        blocks.append(Text(text, page_only=True))
    if finding.examples:
        rows: list[list[Cell]] = [
            [e.row, e.label, Marked(e.text, e.marks)] for e in finding.examples
        ]
        blocks.append(Table(["Row", "Label", "Text"], rows, page_only=True))
    return [*blocks, Text(f"What to do: {finding.advice}", "good", page_only=True)]


def _judges(result: AuditResult) -> list[Block]:
    if not (judged := result.judges):
        return []
    note = (
        f"{', '.join(judged.judges)} dispute {judged.disputed} of "
        f"{judged.random_rows} rows chosen at random. Their votes are model-labelled. "
        "Accuracy of probes trained on the "
        "original labels:"
    )
    rows: list[list[Cell]] = [[p.name, p.original, p.voted, p.disputed] for p in judged.probes]
    return [
        Heading("Judges"),
        Text(note),
        Table(["Probe", "Original labels", "Voted labels", "Disputed rows"], rows),
    ]


def _review(result: AuditResult) -> list[Block]:
    if not (review := result.review):
        return []
    votes = ["voted"] if result.judges else []
    rows: list[list[Cell]] = [
        [
            e.row,
            e.score,
            e.label,
            e.suggested,
            *(e.voted for _ in votes),
            Marked(e.text, e.marks),
            e.reason,
        ]
        for e in review
    ]
    columns = ["Row", "Suspicion", "Label", "Suggested", *(v.title() for v in votes), "Text", "Why"]
    meaning = "It understates mistakes that are made consistently."
    if result.labels and result.labels.review:
        meaning = "It has been calibrated on the review's answers."
    note = (
        f"Suspicion is the chance that a label is wrong. {meaning} Rows count from 0, under the "
        "header. Latents here are described locally, and unscored."
    )
    return [
        Heading("The most suspect rows", page_only=True),
        Text(note, "note", True),
        Table(columns, rows, page_only=True, sortable=True),
    ]


def _benchmark(result: AuditResult) -> list[Block]:
    rows: list[list[Cell]] = []
    for task in result.tasks:
        own = [finding for finding in result.findings if finding.task == task.task]
        counts = Counter(finding.severity for finding in own)
        worst = (
            Text("A check failed.", "warning")
            if task.failed_checks
            else own[0].summary
            if own
            else None
        )
        rate = task.labels.estimated_rate if task.labels else None
        rows.append([task.task, counts["high"], counts["medium"], rate, worst])
    troubled = sum(row[1] != 0 for row in rows)
    return [
        Heading(f"Audit of {len(rows)} tasks", 1),
        Text(
            f"{troubled} of {len(rows)} tasks have a severe finding. `audit --task NAME` gives the "
            "evidence.",
            "verdict",
        ),
        Table(
            ["Task", "High", "Medium", "Lower bound on the error rate", "Worst finding"],
            rows,
            sortable=True,
            terminal_rows=2 * TERMINAL_FINDINGS,
        ),
    ]
