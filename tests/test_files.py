import csv
import gzip
import io
import json
import random
import zipfile
from pathlib import Path

import datasets
import openpyxl
import pandas as pd
import pytest

from interp_probe import InputError
from interp_probe.analyses.inputs import open_task
from interp_probe.config import DataSettings
from interp_probe.data import grids, tables
from interp_probe.data.files import load_texts

ROWS = [
    ("NA", "ham"),
    ("null", "spam"),
    (" padded, with a comma; and more ", "ham"),
    ('two\nlines and a "quote"', "spam"),
    ("007", "ham"),
    ("café 客厅 🙂", "spam"),
]
RECORDS = [{"text": text, "label": label} for text, label in ROWS]


def delimited(rows, delimiter=",", header=("text", "label")):
    text = io.StringIO()
    csv.writer(text, delimiter=delimiter).writerows([header, *rows])
    return text.getvalue()


def workbook():
    book, raw = openpyxl.Workbook(), io.BytesIO()
    book.active.append(["Notes"])
    for row in [["My data"], [], ["Text", "Label"], *ROWS]:
        (book["data"] if "data" in book else book.create_sheet("data")).append(row)
    book.save(raw)
    return raw.getvalue()


def zipped():
    with zipfile.ZipFile(raw := io.BytesIO(), "w") as archive:
        archive.writestr("a.csv", delimited(ROWS))
    return raw.getvalue()


FILES = {
    "plain.csv": delimited(ROWS).encode(),
    "mark.csv": delimited(ROWS).encode("utf-8-sig"),
    "excel.txt": delimited(ROWS, "\t").encode("utf-16"),
    "semicolons.CSV": ("sep=;\r\n" + delimited(ROWS, ";")).encode(),
    "title.csv": (
        "Export of 1 May,\n,\n\n" + delimited(ROWS, header=(" Sentence", "TARGET ")) + ",\n\n"
    ).encode(),
    "joined.csv": (delimited(ROWS[:3]) + delimited(ROWS[3:])).encode(),
    "tabs.tsv": delimited(ROWS, "\t").encode(),
    "packed.csv.gz": gzip.compress(delimited(ROWS).encode()),
    "packed.zip": zipped(),
    "list.json": json.dumps(RECORDS, indent=2).encode(),
    "wrapped.json": json.dumps({"version": 1, "data": RECORDS}).encode(),
    "columns.json": pd.DataFrame(RECORDS).to_json().encode(),
    "lines.jsonl": "\r\n\r\n".join(map(json.dumps, RECORDS)).encode("utf-8-sig"),
    "table.parquet": pd.DataFrame(RECORDS).to_parquet(),
    "book.xlsx": workbook(),
}


def load(source, **options):
    if isinstance(source, bytes):
        Path("data.csv").write_bytes(source)
        source = "data.csv"
    return open_task(DataSettings(data=source, **options))


def pairs(task):
    return list(zip(task.data.examples, task.data.labels, strict=True))


@pytest.mark.parametrize("name", FILES)
def test_every_form_of_file_gives_the_same_rows(name):
    Path(name).write_bytes(FILES[name])
    task = load(name)
    assert pairs(task) == ROWS
    assert task.target.classes[::-1] == ("spam", "ham")


def test_python_objects_and_saved_datasets():
    dataset = datasets.Dataset.from_list(RECORDS).class_encode_column("label")
    dataset.save_to_disk("saved")
    for source in (ROWS, RECORDS, pd.DataFrame(RECORDS), dataset, Path("saved")):
        assert pairs(load(source)) == ROWS


@pytest.mark.parametrize("seed", range(20))
def test_any_text_survives_a_round_trip(seed):
    rng = random.Random(seed)
    rows = [("x" + "".join(rng.choices("ab ,;|\t\"\n\r'é\\", k=12)), str(i % 2)) for i in range(8)]
    assert pairs(load(delimited(rows, rng.choice(",;\t|")).encode())) == rows


def test_a_space_after_every_delimiter_is_layout():
    assert pairs(load(b'id, text, label\n1, "a, b", 1.00E+00\n2, c, 0\n')) == [
        ("a, b", "1"),
        ("c", "0"),
    ]


def test_unquoted_tsv_keeps_its_quotes():
    task = load(b'text\tlabel\n"Hi" she said\t1\nsix " nails\t0\n')
    assert task.data.examples == ['"Hi" she said', 'six " nails']


def test_labels_that_differ_in_case_or_padding_are_one_and_that_is_said():
    task = load([("a", "Spam"), ("b", "spam "), ("c", "Spam"), ("d", "ham")], positive="SPAM")
    assert (task.target.classes, task.positive) == (("ham", "Spam"), "Spam")
    assert task.notes == ["The label 'spam ' was read as 'Spam'."]
    assert load([("a", 1.0), ("b", "1"), ("c", 0)]).target.classes == ("0", "1")
    assert len(load([("a", "caf\u00e9"), ("b", "cafe\u0301"), ("c", "tea")]).target.classes) == 2


def test_a_legacy_encoding_is_named_not_guessed():
    raw = "text,label\nok,0\ncafé,1\n".encode("cp1252")
    with pytest.raises(InputError, match=r"line 3.*--encoding cp1252"):
        load(raw)
    assert load(raw, encoding="cp1252").data.examples[1] == "café"


@pytest.mark.parametrize(
    ("raw", "message"),
    [
        (b"", "no rows"),
        (b"text,label\n", "no rows"),
        (b"text,label\na,1\nb,\nc,0\nd, \n", r"'label'.*rows: 2, 4"),
        (b"text,label\na,1\nb,#N/A\nc,0\nd,NaN\n", "rows: 2, 4"),
        (b"text,label\n,1\n,0\n", "Every text"),
        (b"text,label\na,1\nb,1\n", "Every row"),
        (b"text,label\n" + b"".join(b"a,%d.5\n" % i for i in range(30)), "--target number"),
        (b"review,stars\na,1\nb,0\n", "--text-column"),
        (b"text,prompt,label\na,b,1\nc,d,0\n", "choose with --text-column"),
        (b"text,label\nwell, no,1\nb,0\n", "Row 2.*3 fields"),
        (b'text,label\n"open,1\nb,0\n', "quote"),
    ],
)
def test_bad_files_name_their_fault(raw, message):
    with pytest.raises(InputError, match=message):
        load(raw)


def test_test_labels_must_be_those_of_the_training_data():
    with pytest.raises(InputError, match="'junk'"):
        load(ROWS, test=[("a", "junk"), ("b", "ham")])


def test_input_past_the_limits_is_refused(monkeypatch):
    monkeypatch.setattr(grids, "MOST_ROWS", 5)
    with pytest.raises(InputError, match="limit"):
        load(ROWS)
    monkeypatch.setattr(tables, "MOST_BYTES", 200)
    Path("bomb.csv.gz").write_bytes(gzip.compress(b"a" * 10_000))
    with pytest.raises(InputError, match="limit"):
        load("bomb.csv.gz")


def test_a_long_file_is_refused_before_its_end_is_parsed(monkeypatch):
    monkeypatch.setattr(grids, "MOST_ROWS", 5)
    Path("long.csv").write_text("text,label\n" + "a,1\nb,0\n" * 50 + '"unclosed')
    Path("long.jsonl").write_text('{"text": "a", "label": 1}\n' * 100 + "{")
    for name in ("long.csv", "long.jsonl"):
        with pytest.raises(InputError, match="limit"):
            load(name)
    Path("gaps.csv").write_text("text,label\na,1\n" + ",\n" * 100 + "b,0\n")
    assert load("gaps.csv").data.examples == ["a", "b"]


def test_unlabelled_texts_keep_their_order_and_their_blanks():
    Path("lines.txt").write_text("one, two\nthree\n")
    Path("column.csv").write_text('text\na\n""\nb\n')
    assert load_texts("lines.txt") == ["one, two", "three"]
    assert load_texts("column.csv") == ["a", "", "b"]


@pytest.mark.parametrize(
    "lines",
    [
        ["hello", "call, text, or write", "bye"],
        ["one sentence; prompt; reply", "b"],
        ["text", "a"],
        ["a", "prompt", "b\tc"],
    ],
)
def test_no_line_of_a_txt_file_is_taken_for_a_header(lines):
    Path("lines.txt").write_text("\r\n".join(lines))
    assert load_texts("lines.txt") == lines


def test_a_txt_file_that_is_a_table_throughout_is_read_as_one():
    Path("excel.txt").write_bytes(FILES["excel.txt"])
    assert load_texts("excel.txt") == [text for text, _ in ROWS]


@pytest.mark.parametrize(
    "raw", ["a\nb\ncall, text, or write\nc\nd\n", "a\nb\ntext\nc\n", "a,1\ntext,label\nb,1\nc,0\n"]
)
def test_rows_above_a_header_are_never_taken_for_a_title(raw):
    Path("data.csv").write_text(raw)
    with pytest.raises(InputError, match="header"):
        load_texts("data.csv")


def test_stray_quotes_never_merge_rows():
    rows = [("fine", "1"), ('"Stop', "0"), ("dull", "0"), ('he said"', "1"), ("good", "0")]
    assert (
        pairs(load("".join(f"{a}\t{b}\n" for a, b in [("text", "label"), *rows]).encode())) == rows
    )
    with pytest.raises(InputError, match="quote.*lines 3 to 5"):
        load("".join(f"{b},{a}\n" for a, b in [("text", "label"), *rows]).encode())
    meant = [("Well, then\nbye", "1"), ("b", "0"), ("c", "1")]
    assert pairs(load(delimited(meant).encode())) == meant


def test_a_workbook_that_understates_its_size_is_read_whole():
    with zipfile.ZipFile(io.BytesIO(workbook())) as old, zipfile.ZipFile("a.xlsx", "w") as new:
        for name in old.namelist():
            new.writestr(name, old.read(name).replace(b'ref="A1:B9"', b'ref="A1:A5"'))
    assert openpyxl.load_workbook("a.xlsx", read_only=True)["data"].max_row == 5
    assert pairs(load("a.xlsx")) == ROWS


def test_one_column_of_a_dataset_is_a_list_of_texts():
    assert load_texts(datasets.Dataset.from_list(RECORDS)["text"]) == [text for text, _ in ROWS]


@pytest.mark.parametrize(
    ("source", "asked"),
    [
        ("hf:a/b", ("a/b", "train")),
        ("hf:a/b:test[:50]", ("a/b", "test[:50]")),
        ("hf:a/b:en:train[10%:20%]+test[5:]", ("a/b", "en", "train[10%:20%]+test[5:]")),
    ],
)
def test_a_hub_split_may_be_sliced(monkeypatch, source, asked):
    calls = []
    monkeypatch.setattr(
        datasets, "load_dataset", lambda *names, split: calls.append((*names, split)) or RECORDS
    )
    assert pairs(load(source)) == ROWS and calls == [asked]


@pytest.mark.parametrize(
    ("positive", "negative"),
    [("toxic", "Non-Toxic"), ("ad", "not_ad"), ("painful", "painless"), ("10", "9"), ("yes", "No")],
)
def test_the_labels_settle_the_positive_class_where_they_can(positive, negative):
    task = load([("a", negative), ("b", positive)])
    assert task.positive == positive and task.positive_by != "order"


def test_a_class_label_has_one_positive_class_in_every_format():
    features = {"text": datasets.Value("string"), "label": datasets.ClassLabel(names=["ok", "bad"])}
    coded = {"text": ["a", "b", "c"], "label": [0, 1, 0]}
    dataset = datasets.Dataset.from_dict(coded, datasets.Features(features))
    dataset.to_parquet("data.parquet")
    dataset.save_to_disk("saved")
    for source in (dataset, "data.parquet", "saved"):
        task = load(source, test=coded)
        assert task.positive == "bad" and task.data.labels == task.test.labels == [
            "ok",
            "bad",
            "ok",
        ]
    assert load("data.parquet", positive=0).positive == "ok"
    assert load(coded, test="data.parquet").test.labels == ["0", "1", "0"]


@pytest.mark.parametrize(
    ("description", "positive", "negative"),
    [
        ("The tumour is malignant.", "malignant", "benign"),
        ("The customer is satisfied.", "happy", "unhappy"),
        ("The advice could injure someone.", "dangerous", "safe"),
        ("The post is not offensive.", "not_offensive", "offensive"),
        ("The story is about football, not elections.", "sport", "politics"),
    ],
)
def test_the_description_settles_the_positive_class(description, positive, negative):
    settings = DataSettings(data=[("a", positive), ("b", negative)], description=description)
    assert open_task(settings).positive == positive


@pytest.mark.parametrize("labels", [("a", "b"), ("red", "green"), ("group_1", "group_2")])
def test_a_description_is_never_attached_to_a_class_by_guess(labels):
    settings = DataSettings(data=list(zip("ab", labels, strict=True)), description="It is a joke.")
    with pytest.raises(InputError, match="--positive"):
        open_task(settings)
