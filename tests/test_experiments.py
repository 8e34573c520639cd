"""The scripts for the paper's studies, on their smallest input."""

import runpy
import sys
from pathlib import Path

import pytest

FOLDER = Path(__file__).parents[1] / "experiments"
STUDIES = sorted(path.stem for path in FOLDER.glob("*.py") if "study.options(" in path.read_text())


@pytest.fixture
def run(monkeypatch, capsys):
    monkeypatch.syspath_prepend(FOLDER)

    def script(name, *arguments):
        monkeypatch.setattr(sys, "argv", [name, *arguments])
        runpy.run_path(FOLDER / f"{name}.py", run_name="__main__")
        return capsys.readouterr().out

    return script


@pytest.mark.parametrize("name", STUDIES)
def test_each_study_takes_a_preset_and_is_on_the_page(name, run, capsys):
    with pytest.raises(SystemExit):
        run(name, "--help")
    assert "--preset" in capsys.readouterr().out
    assert f"{name}.py" in (FOLDER.parent / "docs" / "studies.md").read_text(encoding="utf-8")


@pytest.mark.parametrize(
    ("name", "options", "said"),
    [
        ("standard_quiver", [], "SAE picks"),
        ("regimes", ["--regimes", "noise"], "| noise | Ours | 11 |"),
        ("multi_token", [], "Each chooses by validation"),
        ("compare_saes", ["--sae", "starter"], "| starter |"),
    ],
)
@pytest.mark.slow
def test_a_study_prints_its_table(run, name, options, said):
    assert said in run(
        name, "--tasks", "130", "--max-tokens", "8", "--protocol", "strict", *options
    )
