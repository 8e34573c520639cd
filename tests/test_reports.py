import csv
import shutil
from pathlib import Path

import pytest
from conftest import sentences
from rich.console import Console

import interp_probe
from interp_probe.render import layout, terminal

TRAPS = [
    "<script>document.title='owned'</script><img src=x onerror=\"document.title='owned'\">",
    "[bold red]loud[/bold red] [/nothing]",
    "\x1b[2J\x1b]0;owned\x07",
    "=SUM(A1)",
]


@pytest.fixture(scope="module")
def hostile(tmp_path_factory):
    rows = sentences(240)
    # Both labels on each, so that they are sure to be shown as conflicts or suspects.
    rows += [(trap, label) for trap in TRAPS for label in ("animal", "vehicle")]
    rows = [(text, label.replace("animal", "=[b]<i>\x1b[5m")) for text, label in rows]
    return interp_probe.audit(data=rows, out=tmp_path_factory.mktemp("hostile"))


def printed(blocks, **options):
    console = Console(width=80, **options)
    with console.capture() as captured:
        terminal.show(blocks, console)
    return captured.get()


def test_text_stays_text_in_the_terminal(hostile):
    folder = interp_probe.probe(data=sentences(240), methods="logistic")["run_dir"]
    shown = printed(layout(interp_probe.predict(folder, data=TRAPS))) + printed(layout(hostile))
    shown = shown.replace("«", "").replace("»", "")
    assert "[bold red]loud[/bold red] [/nothing]" in shown and "=[b]<i>␛[5m" in shown
    assert "\x1b" not in shown and "\x07" not in shown


def test_text_stays_text_in_the_spreadsheet_and_markdown(hostile):
    with Path(hostile["run_dir"], "rows.csv").open(encoding="utf-8", newline="") as file:
        cells = [cell for row in csv.reader(file) for cell in row]
    assert "'=SUM(A1)" in cells and not any(cell.startswith("=") for cell in cells)
    markdown = Path(hostile["run_dir"], "report.md").read_text()
    assert "&lt;script&gt;" in markdown and "<script" not in markdown


def test_highlights_survive_a_pipe_and_lines_fit(animals):
    run = interp_probe.prune(**animals)
    piped, coloured = (
        printed(layout(run)),
        printed(layout(run), force_terminal=True, color_system="256"),
    )
    assert "«" in piped and "«" not in coloured and "\x1b[" in coloured
    assert max(map(len, piped.splitlines())) <= 80
    assert "The recommended probe" in run._repr_html_()


@pytest.mark.skipif(not shutil.which("chromedriver"), reason="needs Chromium and its driver")
def test_the_page_works_in_a_browser(hostile, browser):
    browser.get(Path(hostile["run_dir"], "report.html").as_uri())
    assert (
        browser.title.startswith("Audit")
        and TRAPS[0] in browser.find_element("tag name", "body").text
    )
    assert browser.execute_script("return [...document.images].every((i) => i.naturalWidth > 0)")
    assert not browser.get_log("browser")  # nothing was blocked, and nothing failed to load

    def first_column():
        return [
            int(cell.text)
            for cell in browser.find_elements("css selector", ".sortable td:first-child")
        ]

    rows = first_column()
    for expected in (sorted(rows), sorted(rows, reverse=True)):
        browser.find_element("css selector", ".sortable th button").click()
        assert first_column() == expected != rows


def test_every_report_counts_the_texts_that_were_cut(background, tiny):
    rows = [
        (f"{text} and so on" * (3 if i < 30 else 1), y)
        for i, (text, y) in enumerate(sentences(100))
    ]
    options = {"data": rows, "max_tokens": 24}
    read = options | {"corpus": background, "k": 2}
    runs = [
        interp_probe.probe(**options, methods="logistic"),
        interp_probe.audit(**options, quick=True),
        interp_probe.prune(**read),
        interp_probe.diagnose(**read),
        interp_probe.explain(**read),
    ]
    runs.append(interp_probe.predict(runs[0]["run_dir"], data=rows))
    assert runs[1]["cut_texts"] == runs[-1]["cut_texts"] == {"cut": 30, "of": 100, "tokens": 24}
    runs.append(
        interp_probe.sweep(tasks=130, model=tiny["gpt2"], methods="knn", max_tokens=8, jobs=1)
    )
    for run in runs:
        assert f"{run['cut_texts']['cut']} of {run['cut_texts']['of']} texts" in printed(
            layout(run)
        )
