"""Runs what the docs show. Run as a script, it rewrites the command reference."""

import json
import re
import shlex
from pathlib import Path
from types import SimpleNamespace

import click
import numpy as np
import pandas as pd
import pytest
from conftest import sentences

from interp_probe.analyses import audit  # noqa: F401  (its checks register before they are copied)
from interp_probe.checks import registry as checks
from interp_probe.cli import main
from interp_probe.data import benchmark, splits
from interp_probe.probes import registry as probes

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
# These take half an hour or a cluster, or would clear the cache that the tests share.
PARSED_ONLY = ("--half", "--scheduler", "cache clear")


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", page.read_text(encoding="utf-8"), re.DOTALL)


def reference():
    commands = {
        name: click.Context(command, info_name=f"interp-probe {name}")
        for name, command in main.commands.items()
    }
    records = {
        name: [r for p in c.command.params if (r := p.get_help_record(c))]
        for name, c in commands.items()
    }
    lines = [
        "# Commands\n",
        'For completion in bash, add `eval "$(_INTERP_PROBE_COMPLETE=bash_source interp-probe)"` '
        "to `~/.bashrc`;",
        "zsh takes `zsh_source`. `NO_COLOR` and pipes get plain text, with highlights between « "
        "and ».\n",
        "| Command | Job |\n|---|---|",
    ]
    for name, context in commands.items():
        usage = " ".join([name, *context.command.collect_usage_pieces(context)[1:]]).replace(
            "|", "\\|"
        )
        lines.append(f"| `{usage}` | {context.command.help} |")
    lines.append("\n| Option | Meaning | Commands |\n|---|---|---|")
    for record in sorted({record for own in records.values() for record in own}):
        users = [name for name, own in records.items() if record in own]
        flag, meaning = (part.replace("|", "\\|") for part in record)
        lines.append(
            f"| `{flag}` | {meaning} | "
            f"{'all' if len(users) == len(records) else ', '.join(users)} |"
        )
    return "\n".join(lines) + "\n"


def write_shapes():
    """A small file for each shape of data that the manual shows."""
    rows = pd.DataFrame(sentences(90), columns=["text", "label"])
    rows.assign(label=["a", "b", "c"] * 30).to_csv("news.csv")
    rows.assign(latitude=rows.text.str.len()).to_csv("places.csv")
    rows.assign(premise=rows.text[::-1].tolist(), hypothesis=rows.text).to_csv("pairs.csv")
    chats = [[{"role": "user", "content": text}] for text in rows.text]
    rows.assign(messages=chats).drop(columns="text").to_json(
        "chats.jsonl", orient="records", lines=True
    )
    rows.assign(author=rows.index // 3, topic=rows.index % 3).to_csv("posts.csv")
    np.save("layer12.npy", np.random.default_rng(0).normal(size=(200, 8)))


def test_the_command_reference_is_current():
    assert (ROOT / "docs" / "commands.md").read_text(encoding="utf-8") == reference()


def case(page):
    """Those that read task 66 go to one process, so that the model reads it once."""
    marks = [pytest.mark.xdist_group("task 66")] * ("--task 66" in "".join(blocks(page, "sh")))
    return pytest.param(page, id=page.name, marks=marks)


@pytest.mark.parametrize("page", list(map(case, PAGES)))
def test_the_links_lead_somewhere_and_the_examples_run(page, cli, monkeypatch):
    monkeypatch.setattr(checks, "CHECKS", dict(checks.CHECKS))
    monkeypatch.setattr(probes, "PROBES", dict(probes.PROBES))
    for target, anchor in re.findall(
        r"\]\((?!http)([^)#]+)#?([^)]*)\)", page.read_text(encoding="utf-8")
    ):
        assert (page.parent / target).exists()
        if anchor:
            headings = re.findall(
                r"^#+ (.*)", (page.parent / target).read_text(encoding="utf-8"), re.MULTILINE
            )
            assert anchor in [heading.lower().replace(" ", "-") for heading in headings]

    train = splits.split(benchmark.load(92)).train
    reviews = pd.DataFrame({"text": train.examples, "label": train.y})
    reviews[:200].to_csv("reviews.csv", index=False)
    reviews[200:210][["text"]].to_csv("new.csv", index=False)
    write_shapes()
    for line in "".join(blocks(page, "sh")).splitlines():
        if line.startswith("interp-probe "):
            name, *arguments = shlex.split(line, comments=True)[1:]
            if any(mark in line for mark in PARSED_ONLY):
                assert main.commands[name].make_context(name, arguments).params
            else:
                assert cli(name, *arguments)
    for code in blocks(page, "python"):
        exec(code, {})


def test_the_tutorial_runs_and_shows_what_it_says():
    cells = json.loads((ROOT / "docs" / "tutorial.ipynb").read_bytes())["cells"]
    names = {}
    for cell in cells:
        if cell["cell_type"] == "code":
            exec("".join(cell["source"]), names)
    made = SimpleNamespace(**names)
    assert any('"!"' in finding.summary for finding in made.audit.findings)
    before, after = (own.predict_proba(made.pair)[:, 1] for own in (made.plain, made.repaired))
    assert before[0] < 0.5 < before[1] and abs(after[1] - after[0]) < 0.1


if __name__ == "__main__":
    (ROOT / "docs" / "commands.md").write_text(reference(), encoding="utf-8")
