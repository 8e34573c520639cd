"""The review loop: its sample, its estimate, its files, its page, and what it learns."""

import csv
import shutil
import time
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from conftest import sentences
from scipy.special import expit, softmax
from sklearn.metrics import average_precision_score
from sklearn.preprocessing import normalize

import interp_probe
from interp_probe import InputError
from interp_probe.checks import class_names, encoders, views
from interp_probe.data.dataset import Dataset
from interp_probe.data.targets import Binary
from interp_probe.render import html
from interp_probe.render.blocks import Heading
from interp_probe.review import learning, sampling
from interp_probe.review.sheets import Answer, Sheets

TRUTH = sentences(500)
# Whoever labelled these took every horse for a vehicle.
ROWS = [(text, "vehicle" if text.endswith("horse") else label) for text, label in TRUTH]


def population(seed, rate, size=3000):
    rng = np.random.default_rng(seed)
    wrong = rng.random(size) < rate
    return wrong, expit(rng.normal(2.5 * wrong - 4, 1.5))


@pytest.mark.parametrize(("rate", "answered"), [(0.2, 200), (0.2, 40), (0.02, 200), (0, 200)])
def test_the_interval_covers_the_true_rate_from_all_or_part_of_a_sheet(rate, answered):
    (wrong, scores), found = population(0, rate), []
    for seed in range(300):
        drawn = list(sampling.draw(scores, np.ones(3000, bool), 0, seed).items())[:answered]
        found.append(sampling.error_rate([(lot, wrong[row]) for row, lot in drawn], 3000))
    estimates, lows, highs = np.array(found).T
    assert np.mean((lows <= wrong.mean()) & (wrong.mean() <= highs)) >= 0.93
    assert estimates.mean() == pytest.approx(wrong.mean(), abs=0.01)
    assert answered < 200 or (highs - lows).mean() < 0.12


def test_a_second_round_narrows_the_interval_and_hand_picked_rows_do_not_bias_it():
    (wrong, scores), found = population(1, 0.15), []
    for seed in range(200):
        answers = dict.fromkeys(np.flatnonzero(wrong)[:60].tolist())
        for _ in range(2):
            unread = ~np.isin(np.arange(3000), list(answers))
            answers |= sampling.draw(scores, unread, int(wrong[~unread].sum()), seed)
            found.append(sampling.error_rate([(own, wrong[r]) for r, own in answers.items()], 3000))
        assert len(answers) == 460
    first, second = np.reshape(found, (-1, 2, 3)).mean(axis=0)
    assert second[0] == pytest.approx(wrong.mean(), abs=0.005)
    assert second[2] - second[1] < 0.8 * (first[2] - first[1])


def test_a_review_of_every_row_is_exact():
    wrong, scores = population(2, 0.3, 50)
    drawn = sampling.draw(scores, np.ones(50, bool), 0, 0)
    assert (
        sampling.error_rate([(lot, wrong[r]) for r, lot in drawn.items()], 50)
        == (wrong.mean(),) * 3
    )


def test_answers_teach_a_consistent_mistake_that_the_labels_hide():
    rng = np.random.default_rng(0)
    topics = rng.integers(0, 10, 2000)
    meanings = normalize(rng.normal(size=(10, 30))[topics] + rng.normal(0, 0.5, (2000, 30)))
    truth = topics % 2
    labels = np.where(topics == 3, 0, truth)
    before = softmax(4 * np.eye(2)[labels] + rng.normal(size=(2000, 2)), axis=1)
    after = learning.true_classes(before, labels, meanings, dict(enumerate(truth[:150])), [])
    chances, wrong = 1 - after[np.arange(2000), labels][150:], (labels != truth)[150:]
    assert average_precision_score(wrong, chances) > 0.95
    assert chances.mean() == pytest.approx(wrong.mean(), abs=0.03)


def test_class_names_count_only_where_they_agree_with_the_labels():
    rng, y = np.random.default_rng(0), np.arange(300) % 3
    meanings = normalize(rng.normal(size=(3, 20))[y] + rng.normal(size=(300, 20)))
    scores = class_names.self_trained(meanings, np.eye(3)[y] + rng.normal(size=(300, 3)))
    assert np.mean(scores.argmax(axis=1) == y) > 0.95
    assert class_names.is_trusted(scores, np.eye(3)[y], y, 0.85)
    other = np.arange(300) // 100
    assert not class_names.is_trusted(scores, np.eye(3)[other], other, 0.85)


def test_neighbours_are_the_nearest_outside_a_rows_group():
    X, groups = normalize(np.random.default_rng(0).normal(size=(80, 5))), np.arange(80) // 4
    for row, found in enumerate(views.neighbours(X, groups)):
        others = np.flatnonzero(groups != groups[row])
        assert set(found) == set(others[np.argsort(-X[others] @ X[row])[:15]])


def test_only_another_language_gets_the_multilingual_encoder():
    assert encoders.is_english([text for text, _ in TRUTH])
    assert encoders.is_english(
        ["Wolfgang Amadeus Mozart", "Simón Bolívar", "Jane Austen"] * 9 + ["a"]
    )
    assert not encoders.is_english(["Le service était très lent et le repas est arrivé froid."] * 9)
    assert not encoders.is_english(["这家餐厅的服务很慢"] * 9)


def filled(run, path, count=None):
    sheet = pd.read_csv(Path(run.run_dir, "review.csv"), dtype=str)
    sheet.loc[sheet.index[:count], "correct_label"] = [TRUTH[int(r)][1] for r in sheet.row[:count]]
    sheet.to_csv(path, index=False)
    return set(sheet.row[:count].astype(int))


def test_a_review_measures_learns_cleans_and_never_asks_twice(cli, monkeypatch):
    pd.DataFrame(ROWS, columns=["text", "label"]).to_csv("data.csv", index=False)
    options = {"data": "data.csv", "quick": True, "self_check": False, "out": "run"}
    wrong = np.array([a != b for a, b in zip(ROWS, TRUTH, strict=True)])
    assert "--reviewed" in cli("report", interp_probe.audit(**options).run_dir)
    first = filled(interp_probe.report("run"), "run/review.csv", 120)

    run = interp_probe.audit(**options, reviewed="run/review.csv")
    (finding,) = (own for own in run["findings"] if own["kind"] == "label_errors")
    assert finding["details"]["low"] <= wrong.mean() <= finding["details"]["high"]
    assert [(own.label, own.true) for own in run.labels.review.confusions] == [
        ("vehicle", "animal")
    ]
    assert "horse" in next(f for f in run.findings if f.kind == "label_pattern").details["words"]
    assert average_precision_score(wrong, pd.read_csv("run/rows.csv").label_error_score) > 0.95
    assert pd.read_csv("run/review-1.csv").correct_label.count() == 120

    second = filled(run, "second.csv")
    run = interp_probe.audit(**options, reviewed="second.csv", cleaned=True)
    assert not first & second and run.labels.review.answered == 320 and run.to_review == 180
    cleaned = dict(pd.read_json("run/cleaned.jsonl", lines=True).to_numpy())
    assert all(cleaned[TRUTH[row][0]] == TRUTH[row][1] for row in first | second)

    monkeypatch.setenv("INTERP_PROBE_CACHE", "elsewhere")
    with pytest.raises(InputError, match=r"reviewed\.csv"):
        interp_probe.audit(**options, reviewed="second.csv")
    with pytest.raises(InputError, match="other data"):
        interp_probe.audit(data=ROWS[1:], quick=True, reviewed="second.csv")


def small_sheets(texts):
    return Sheets(Dataset.labelled(texts, ["0", "-é"] * (len(texts) // 2), Binary(("0", "-é"))))


@pytest.mark.parametrize("form", ["semicolons.csv", "utf16.txt", "book.xlsx"])
def test_a_sheet_is_read_as_a_spreadsheet_saves_it(form):
    sheets, folder = small_sheets(["=1+1", 'a "b"\nc', "é", "d"]), Path()
    drawn = sampling.draw(np.zeros(4), np.ones(4, bool), 0, 0)
    sheets.write(folder, drawn, {}, [None] * 4)
    sheet = pd.read_csv("review.csv").sort_values("row").assign(notes="mine")
    sheet["correct_label"] = [0.0, "'-É ", "?", None]
    if form.endswith("xlsx"):
        sheet.to_excel(form)
    else:
        sep, encoding = (";", "utf-8-sig") if "semi" in form else ("\t", "utf-16")
        sheet.iloc[::-1, ::-1].to_csv(form, sep=sep, encoding=encoding, index=False)
    expected = {row: Answer(label, drawn[row]) for row, label in enumerate(["0", "-é", "?"])}
    assert sheets.read([form], None) == expected
    with pytest.raises(InputError, match="row 0 the correct_label 'yes'"):
        sheets.read([sheet.assign(correct_label="yes")], None)


@pytest.mark.skipif(not shutil.which("chromedriver"), reason="needs Chromium and its driver")
def test_50000_rows_are_reviewed_in_a_browser_at_a_phones_width(browser):
    trap = "=</script><img src=x onerror=\"document.title='owned'\"><!--" + "w" * 300
    sheets = small_sheets([trap, *(f"Text number {row}." for row in range(1, 50_000))])
    scores = np.linspace(1, 0, 50_000)
    drawn = sampling.draw(scores, np.ones(50_000, bool), 0, 0)
    data = sheets.for_page(drawn, {}, [None] * 50_000, scores.tolist())
    Path("page.html").write_text(html.page([Heading("Audit", 1)], data), encoding="utf-8")
    phone = {"width": 360, "height": 700, "deviceScaleFactor": 1, "mobile": False}
    browser.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", phone)
    saving = {"behavior": "allow", "downloadPath": str(Path.cwd())}
    browser.execute_cdp_cmd("Browser.setDownloadBehavior", saving)

    def find(selector):
        return browser.find_element("css selector", selector)

    browser.get(Path("page.html").resolve().as_uri())
    browser.execute_script("document.getElementById('cards').scrollIntoView()")
    find("body").send_keys("1j?")
    find("#filter [value=all]").click()
    find("#order [value=score]").click()
    assert find("#cards .excerpt").text == trap and "of 50,000" in find("#status").text
    assert browser.execute_script("return document.documentElement.scrollWidth") <= 360
    find("#cards button").click()
    find("#search").send_keys("NUMBER 49999")
    assert find("#cards .excerpt").text == "Text number 49999."

    browser.refresh()
    assert "answered 2 of the 200" in find("#status").text
    find("#download").click()
    for _ in range(100):
        time.sleep(0.1 * (not Path("review.csv").exists()))
    rows = list(drawn)
    assert sheets.read(["review.csv"], None) == {
        rows[0]: Answer("-é", drawn[rows[0]]),
        rows[2]: Answer("?", drawn[rows[2]]),
        0: Answer("-é", None),
    }
    with Path("review.csv").open(encoding="utf-8-sig", newline="") as file:
        assert f"'{trap}" in [cell for line in csv.reader(file) for cell in line]
    assert browser.title == "Audit" and not browser.get_log("browser")
