"""`predict`: scores new rows with a saved probe."""

import json
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from interp_probe.analyses import attribution, slices
from interp_probe.analyses.trained import TrainedProbe
from interp_probe.config import PredictSettings
from interp_probe.data import columns
from interp_probe.data.dataset import Labels
from interp_probe.data.example import as_lines
from interp_probe.data.files import Inputs, need_few_slices, read_labels
from interp_probe.data.labels import Spellings
from interp_probe.data.targets import Number
from interp_probe.errors import InputError
from interp_probe.probes.search import Tested
from interp_probe.results.base import Columns, Score, Slice
from interp_probe.results.probes import Highlighted, PredictResult
from interp_probe.runs.spreadsheet import write_csv
from interp_probe.support import stats

SHOWN_ROWS, SHOWN_CHARACTERS = 20, 200
HIGHLIGHTED_ROWS = 200  # they are read a second time


def run(settings: PredictSettings, folder: Path) -> PredictResult:
    place = {name: getattr(settings, name) for name in ("model", "adapter", "sae", "dtype")}
    probe = TrainedProbe.open(settings.run_dir, **place, device=settings.devices)
    if settings.data is None:
        raise InputError("Give the rows to score with --data FILE.")
    inputs = probe.read(settings.data, settings.text_column, settings.encoding)
    values, table = None, inputs.table
    if settings.slice_column:
        values = columns.values(
            table, columns.find(table, settings.slice_column, (), "--slice-column")
        )
        need_few_slices(values)

    raw, target = probe.scores(inputs), probe.target
    if isinstance(target, Number):
        scores = predictions = raw.tolist()
        own = {"predicted": predictions}
    else:
        chances, predictions = target.probabilities(raw), target.spell(probe.codes(raw))
        many = target.kind == "multiclass"
        scores = (chances if many else chances[:, 1]).tolist()
        own = {"score": chances.max(axis=1).tolist() if many else scores, "predicted": predictions}
        if many:
            own |= {f"score_{c}": chances[:, i].tolist() for i, c in enumerate(target.classes)}
    _write(folder / "scores.csv", {"row": range(len(raw)), **own}, inputs)

    labels = None if values is None else _labels(probe, inputs)
    reading = probe.reading if inputs.activations is None else None
    ran, window = reading.extractor if reading else None, probe.header.window
    label = _label_column(probe) if labels else None
    return PredictResult(
        task=probe.header.task,
        probe=probe.header.kind,
        columns=replace(inputs.read, slice=settings.slice_column, label=label),
        features=ran.info if ran else None,
        cut_texts=ran.cut_texts(inputs.examples) if ran else None,
        scores=scores,
        predictions=predictions,
        first_texts=[as_lines(text)[:SHOWN_CHARACTERS] for text in inputs.examples[:SHOWN_ROWS]],
        threshold=probe.threshold,
        highlights=_highlights(probe, inputs.examples, raw) if reading else [],
        window=window,
        windowed=int(reading.too_long(inputs.examples, window).sum()) if reading else 0,
        slices=slices.measured(Tested(labels, raw, probe.threshold), values, "data")
        if labels
        else [_predicted(probe, value, raw[rows]) for value, rows in slices.each(values)],
    )


def _highlights(probe: TrainedProbe, texts: list[str], raw: np.ndarray) -> list[Highlighted]:
    """The flagged rows, highest first. With many classes or a number, the first rows."""
    order = np.arange(min(len(raw), SHOWN_ROWS))
    if probe.target.kind == "binary":
        order = np.argsort(-raw, kind="stable")[: probe.codes(raw).sum()][:HIGHLIGHTED_ROWS]
    if not (rows := order.tolist()):
        return []
    passages = attribution.deciding(probe, [texts[row] for row in rows], raw[order])
    found = attribution.by_token(probe, passages, raw[order])
    return [excerpt(row, *own) for row, own in zip(rows, found, strict=True)]


def excerpt(row: int, text: str, offsets: np.ndarray, scores: np.ndarray) -> Highlighted:
    """The part of a text round its strongest token."""
    if not len(scores):
        return Highlighted(row=row, text=text[:SHOWN_CHARACTERS], marks=[])
    centred = offsets[scores.argmax(), 0] - SHOWN_CHARACTERS // 2
    start = int(max(min(centred, offsets[-1, 1] - SHOWN_CHARACTERS), offsets[0, 0]))
    end = int(min(start + SHOWN_CHARACTERS, offsets[-1, 1]))
    before, after = "…" * bool(start > offsets[0, 0]), "…" * bool(end < offsets[-1, 1])
    shift, peak = len(before) - start, float(scores.max())
    marks = [
        (a + shift, b + shift, round(score / peak, 2))
        for (a, b), score in zip(offsets.tolist(), scores.tolist(), strict=True)
        if start <= a and b <= end and score > peak / 3 > 0
    ]
    return Highlighted(row=row, text=before + text[start:end] + after, marks=marks)


def _write(path: Path, own: dict[str, Any], inputs: Inputs) -> None:
    """Our columns, the text, and then the input's others. A name that is taken gets a prefix."""
    table, read = inputs.table, inputs.read
    skipped = columns.matches(table.columns, [columns.ACTIVATIONS_NAME])
    if len(read.text) == 1:
        own = own | {"text": map(as_lines, inputs.examples)}
        skipped += [i for i, name in enumerate(table.columns) if name.strip() == read.text[0]]
    for place, name in enumerate(table.columns):
        if place not in skipped:
            while name in own:
                name = f"input_{name}"
            own = own | {name: [_cell(row[place]) for row in table.rows]}
    write_csv(path, list(own), zip(*own.values(), strict=True))


def _cell(value: Any) -> Any:
    nested = isinstance(value, list | dict)
    return json.dumps(value, ensure_ascii=False, default=str) if nested else value


def _label_column(probe: TrainedProbe) -> str:
    return (probe.header.task.columns or Columns()).label or "label"


def _labels(probe: TrainedProbe, inputs: Inputs) -> Labels | None:
    """The rows' true labels, if the file has one that the probe knows in every row."""
    with suppress(InputError, ValueError):
        column = columns.find(inputs.table, _label_column(probe), (), "")
        if isinstance(probe.target, Number):
            return Labels.of(columns.numbers(inputs.table, column), probe.target)
        spellings = Spellings()
        spellings.tidy(probe.classes)
        labels = read_labels(inputs.table, column, spellings)
        if probe.classes[0] == f"not {probe.classes[1]}":  # it stands for all the others
            labels = [probe.classes[label == probe.classes[1]] for label in labels]
        return Labels.of(np.array([probe.classes.index(label) for label in labels]), probe.target)
    return None


def _predicted(probe: TrainedProbe, value: str, raw: np.ndarray) -> Slice:
    said = {name: slices.share(probe.codes(raw) == code) for code, name in enumerate(probe.classes)}
    return Slice(
        part="data",
        value=value,
        rows=len(raw),
        predicted=said or {"mean": Score.of(stats.mean(raw))},
    )
