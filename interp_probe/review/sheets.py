"""The files of a review: `review.csv` asks, and `reviewed.csv` keeps every answer so far.

A row's key says which data it is of, which answers came before it, and how it was drawn. So a
sheet can be sorted, thinned out, renamed or saved in another format, and still be understood.
"""

import itertools
import json
import re
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from interp_probe.data import columns
from interp_probe.data.dataset import Dataset
from interp_probe.data.example import as_lines
from interp_probe.data.labels import fold, plain
from interp_probe.data.objects import Table
from interp_probe.data.tables import read_table
from interp_probe.errors import InputError, suggest
from interp_probe.review.sampling import Lot
from interp_probe.runs.spreadsheet import write_csv
from interp_probe.support.storage import cache_dir, digest, write_json

ASKED, KEPT = "review.csv", "reviewed.csv"
COLUMNS = ["row", "key", "text", "label", "suggested_label", "correct_label"]
UNSURE = "?"
SHOWN_CHARACTERS = 30_000  # a spreadsheet's cell holds little more
PAGE_ROWS, PAGE_CHARACTERS = 100_000, 1000  # outside the sample
KEY = re.compile(r"k([0-9a-f]{8})(?:-([0-9a-f]{24}))?(?:-(\d+)-(\d+)-(\d+)-(\d+))?")


class Answer(NamedTuple):
    label: str  # as the data spells it, or `UNSURE`
    lot: Lot | None


class Sheets:
    def __init__(self, rows: Dataset):
        self.rows, self.labels = rows, rows.labels
        self.fingerprint = digest(list(map(as_lines, rows.examples)), self.labels)[:8]

    def key(self, lot: Lot | None, earlier: Mapping[int, Answer] | None = None) -> str:
        parts = [f"k{self.fingerprint}", *([_name(earlier)] if earlier else []), *(lot or ())]
        return "-".join(map(str, parts))

    def read(self, sources: Sequence[Any], encoding: str | None) -> dict[int, Answer]:
        """The answers in these sheets, after those that they follow on from. Later ones count."""
        sheets = [self._sheet(source, encoding) for source in sources]
        known, answers = {_name(own): own for own, _ in sheets}, dict[int, Answer]()
        for source, (_, names) in zip(sources, sheets, strict=True):
            for name in names:
                answers |= known.get(name) or self._earlier(name, source)
        for own, _ in sheets:
            for row, (label, lot) in own.items():  # a second thought keeps the row's first lot
                answers[row] = Answer(label, answers.get(row, Answer("", None)).lot or lot)
        if not answers:
            raise InputError(
                "--reviewed has no answers. Write each row's right label under correct_label, even "
                f"where it is the same as before, or {UNSURE} if you cannot tell."
            )
        return answers

    def write(
        self,
        folder: Path,
        drawn: Mapping[int, Lot],
        answers: Mapping[int, Answer],
        suggested: Sequence[str | None],
    ) -> list[str]:
        """Returns the new names of any files that had to be moved aside."""

        def line(row: int, key: str, answer: str = "") -> list[Any]:
            text = _clipped(self.rows.examples[row], SHOWN_CHARACTERS)
            return [row, key, text, self.labels[row], suggested[row], answer]

        moved = [self._spare(folder / ASKED, {})]
        if answers:
            moved.append(self._spare(folder / KEPT, answers))
            kept = (line(row, self.key(lot), label) for row, (label, lot) in answers.items())
            write_csv(folder / KEPT, COLUMNS, kept)
            with suppress(OSError):  # the run's own copy is enough
                write_json(_stored(_name(answers)), _listed(answers))
        key = self.key(None, answers)
        asked = (line(row, "-".join(map(str, [key, *lot]))) for row, lot in drawn.items())
        write_csv(folder / ASKED, COLUMNS, asked)
        return [name for name in moved if name]

    def for_page(
        self,
        drawn: Mapping[int, Lot],
        answers: Mapping[int, Answer],
        suggested: Sequence[str | None],
        scores: Sequence[float | None],
    ) -> str:
        """JSON for the page's own table: the sample in its order, then the most suspect rows."""
        order = sorted(range(len(scores)), key=lambda row: -(scores[row] or 0))
        rows = [
            [
                row,
                _clipped(
                    self.rows.examples[row], SHOWN_CHARACTERS if row in drawn else PAGE_CHARACTERS
                ),
                self.labels[row],
                suggested[row],
                round(scores[row] or 0, 3),
                drawn.get(row),
                answers[row].label if row in answers else None,
            ]
            for row in dict.fromkeys([*drawn, *order[:PAGE_ROWS]])
        ]
        classes, key = sorted(self.rows.target.classes), self.key(None, answers)
        sheet = {"key": key, "columns": COLUMNS, "classes": classes, "rows": rows}
        return json.dumps(sheet, ensure_ascii=False, separators=(",", ":"))

    def _spare(self, path: Path, kept: Mapping[int, Answer]) -> str | None:
        """Rename a sheet in which someone has written anything that is not among those `kept`."""
        with suppress(InputError):
            if not path.exists() or self._sheet(path, None)[0].items() <= kept.items():
                return None
        names = (path.with_stem(f"{path.stem}-{number}") for number in itertools.count(1))
        return path.rename(next(own for own in names if not own.exists())).name

    def _earlier(self, name: str, source: Any) -> dict[int, Answer]:
        with suppress(OSError, ValueError):
            stored = json.loads(_stored(name).read_bytes())
            return {row: Answer(label, lot and Lot(*lot)) for row, label, lot in stored}
        with suppress(InputError, TypeError):
            if _name(beside := self._sheet(Path(source).with_name(KEPT), None)[0]) == name:
                return beside
        raise InputError(
            f"This sheet follows on from earlier answers, which are in the {KEPT} that was written "
            "with it. Give that file too, with a second --reviewed."
        )

    def _sheet(self, source: Any, encoding: str | None) -> tuple[dict[int, Answer], set[str]]:
        """Its answers, and the names of the earlier ones that it follows on from."""
        needed = ("row", "key", "correct_label")
        table = read_table(
            source, lambda header: bool(columns.matches(header, needed[2:])), encoding
        )
        if lacking := [name for name in needed if not columns.matches(table.columns, [name])]:
            raise InputError(
                f"{table.name} has no column named {lacking[0]}. Give --reviewed the audit's "
                f"{ASKED}, with the columns {', '.join(needed)} still in it."
            )
        answers, earlier = dict[int, Answer](), set[str]()
        for number, key, said in zip(*(_cells(table, name) for name in needed), strict=True):
            if not (key or said):
                continue
            if not (match := KEY.fullmatch(key.lower())) or not plain(number).isdecimal():
                raise InputError(
                    f"{table.name} has the row {number[:20]!r} with the key {key[:20]!r}."
                    " Leave those two columns as the audit wrote them."
                )
            if match[1] != self.fingerprint or (row := int(plain(number))) >= len(self.labels):
                raise InputError(
                    f"{table.name} is a review of other data: the texts, their labels or their "
                    "order differ. Give --data the file that was audited, as it was then."
                )
            earlier |= {match[2]} - {None}
            if said:
                lot = Lot(*map(int, match.groups()[2:])) if match[3] else None
                answer = Answer(self._label(said, row, table.name), lot)
                if answers.setdefault(row, answer).label != answer.label:
                    raise InputError(f"{table.name} answers row {row} in two ways. Keep one.")
        return answers, earlier

    def _label(self, said: str, row: int, name: str) -> str:
        target = self.rows.target
        spellings = {fold(own): own for own in (*target.classes, UNSURE)}
        for form in (said, said.removeprefix("'")):  # the guard against formulas
            if fold(form) in spellings:
                return spellings[fold(form)]
        if not target.classes:
            with suppress(ValueError):
                return target.spell([float(said.replace(",", "."))])[0]
        wanted = f"one of {sorted(target.classes)[:12]}" if target.classes else "a number"
        raise InputError(
            f"{name} gives row {row} the correct_label {said[:40]!r}."
            f"{suggest(said, target.classes)} Write {wanted}, or {UNSURE} if you cannot tell."
        )


def _clipped(example: str, most: int) -> str:
    text = as_lines(example)
    return text[:most] + "…" * (len(text) > most)


def _cells(table: Table, name: str) -> Iterable[str]:
    return map(str.strip, columns.cells(table, columns.matches(table.columns, [name])[0]))


def _listed(answers: Mapping[int, Answer]) -> list[Any]:
    return [[row, *answer] for row, answer in sorted(answers.items())]


def _name(answers: Mapping[int, Answer]) -> str:
    return digest(_listed(answers))


def _stored(name: str) -> Path:
    return cache_dir() / "reviews" / f"{name}.json"
