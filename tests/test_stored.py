"""Records and probes of the kinds that tests/format1 lacks. Never regenerate these files either."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

import interp_probe
from interp_probe.probes.saving import load_probe

STORED = Path(__file__).parent / "stored"


def stored(pattern):
    return [pytest.param(p, id=str(p.relative_to(STORED))) for p in sorted(STORED.glob(pattern))]


@pytest.mark.parametrize("path", stored("*/*.json") + stored("*/*/run.json"))
def test_a_record_opens_whole(path, cli):
    shutil.copy(path, "run.json")
    record = json.loads(path.read_text())
    assert interp_probe.report(".") | {"run_dir": record["run_dir"]} == record
    assert "Saved in" in cli("report", ".")


@pytest.mark.parametrize("path", stored("*/*.safetensors"))
def test_an_estimator_gives_the_scores_that_it_gave(path):
    probe, about = load_probe(path)
    assert probe.predict_proba(about["rows"])[:, 1] == pytest.approx(about["expected"], abs=1e-5)


@pytest.mark.parametrize("path", stored("*/*/expected.json"))
def test_a_probe_gives_the_scores_that_it_gave(path):
    expected = json.loads(path.read_text())
    found = interp_probe.load(path.parent).decision_function(expected["rows"])
    np.testing.assert_allclose(found, expected["scores"], rtol=1e-3, atol=0.02)


def test_a_damaged_record_is_named(cli):
    record = json.loads((STORED / "0.2.0" / "sweep.json").read_text())
    Path("run.json").write_text(json.dumps(record | {"cells": 3}))
    assert "no valid `cells`" in cli("report", ".", code=2)
