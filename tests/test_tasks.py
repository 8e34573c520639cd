import random

import numpy as np
import pytest
from sae_probes import utils_data as peer

from interp_probe import InputError
from interp_probe.data import benchmark, corpus, regimes, splits
from interp_probe.data.dataset import Dataset, Labels, Task
from interp_probe.data.folds import strict_folds
from interp_probe.data.targets import Binary

SOME = ["5_hist_fig_ismale", "41_truthqa_tf", "66_living-room", "131_temp_cat_Typical Time"]


def test_every_task_matches_the_package():
    assert list(benchmark.catalog()) == peer.get_numbered_binary_tags()
    for name in benchmark.catalog():
        task, frame = benchmark.load(name), peer.read_numbered_dataset_df(name)
        assert task.data.examples == frame["prompt"].tolist()
        assert task.positive == task.target.classes[1] and len(task.target.classes) == 2
        y, n = peer.get_yvals(name), min(1024, len(frame) - 100)
        split = splits.split(task, "paper")
        train, test = peer.get_train_test_indices(y, n, len(y) - n - 1)
        assert (split.train.rows.tolist(), split.test.rows.tolist()) == (list(train), list(test))


def test_the_eight_shifted_sets_use_their_tasks_labels():
    tasks = [
        benchmark.load(name) for name, entry in benchmark.catalog().items() if "shift" in entry
    ]
    assert len(tasks) == 8
    assert all(task.shifted.counts.all() for task in tasks)


def test_the_positive_class_is_the_one_that_the_name_promises():
    rows = benchmark.load(66).data
    ends = np.array([text.lower().endswith("living room") for text in rows.examples])
    assert ends[rows.y == 1].mean() > 0.95 and ends[rows.y == 0].mean() < 0.01


def test_tasks_are_found_by_number_and_near_names_are_offered():
    assert benchmark.find(66) == benchmark.find("Living-Room") == "66_living-room"
    with pytest.raises(InputError, match="Did you mean 66_living-room"):
        benchmark.find("66_livingroom")


@pytest.mark.parametrize("name", SOME)
def test_paper_regimes_draw_the_packages_rows(name):
    task, y = benchmark.load(name), peer.get_yvals(name)
    sizes = regimes.levels(task, "scarcity", "paper")
    assert sizes == [n for n in peer.get_training_sizes() if n <= len(y) - 100]
    for n in sizes[::4]:
        expected, _ = peer.get_train_test_indices(y, n, len(y) - n - 1)
        assert regimes.cut(task, "scarcity", n, "paper", 42).train.rows.tolist() == list(expected)
    for share in regimes.levels(task, "imbalance", "paper"):
        train, test = peer.get_train_test_indices(
            y, *peer.get_classimabalance_num_train(name), share
        )
        cut = regimes.cut(task, "imbalance", share, "paper", 42)
        assert (cut.train.rows.tolist(), cut.test.rows.tolist()) == (list(train), list(test))
    clean, noisy = splits.split(task, "paper"), regimes.cut(task, "noise", 0.3, "paper", 42)
    assert (noisy.train.y == peer.corrupt_ytrain(clean.train.y, 0.3)).all()
    assert (noisy.test.y == clean.test.y).all()


@pytest.mark.parametrize("regime", ["standard", "scarcity", "imbalance", "noise", "shift"])
def test_no_text_straddles_a_strict_split(regime):
    task = benchmark.load(6)
    for level in regimes.levels(task, regime, "strict"):
        cut = regimes.cut(task, regime, level, "strict", 42)
        assert len(set(cut.train.examples)) == len(cut.train)
        assert not set(cut.train.examples) & set(cut.test.examples)
        assert set(cut.train.y) == set(cut.test.y) == {0, 1}


def test_the_seed_sets_the_split():
    first, again, other = (
        splits.split(benchmark.load(22), seed=s).train.examples for s in (1, 1, 2)
    )
    assert first == again and set(first) != set(other)


def test_a_text_takes_its_commonest_label_and_ties_are_left_out():
    task = Task("t", None, Dataset.labelled("aaabbc", "100101", Binary()), "1")
    part, notes = splits.distinct(task.data)
    assert dict(zip(part.examples, part.y, strict=True)) == {"a": 0, "c": 1}
    assert len(notes) == 2


@pytest.mark.slow
def test_the_starters_training_text_holds_no_test_or_shifted_row():
    texts = set(corpus.training_texts(42))
    for name in ("6_hist_fig_isamerican", "66_living-room", "161_agnews_0"):
        task = benchmark.load(name)
        held = splits.split(task).test.examples + splits.split(task, "paper").test.examples
        assert not texts & set(held + (task.shifted.examples if task.shifted else []))
        assert texts & set(task.data.examples)


def copied(count, alphabet, gap, edits):
    """Random texts with random labels, each also under every edit."""
    rng = random.Random(0)
    texts = [gap.join(rng.choices(alphabet, k=rng.randint(4, 14))) for _ in range(count)]
    labels = rng.choices("01", k=count)
    rows = [(edit(text), y) for edit in edits for text, y in zip(texts, labels, strict=True)]
    origins = {text: i % count for i, (text, _) in enumerate(rows)}
    return Dataset.labelled(*zip(*rows, strict=True), Binary()), origins


EDITS = [str, "Fwd: {}".format, "{} ".format, "{} via app".format, str.upper]
SCRIPTS = [([f"w{i}" for i in range(500)], " "), ([chr(0x4E00 + i) for i in range(300)], "")]


@pytest.mark.parametrize("script", SCRIPTS, ids=["spaced", "unspaced"])
def test_near_copies_stay_on_one_side_of_every_split_and_fold(script):
    rows, origins = copied(150, *script, EDITS)
    split = splits.split(Task("t", None, rows, "1"))
    train, test = (
        np.array([origins[t] for t in part.examples]) for part in (split.train, split.test)
    )
    assert not set(train) & set(test) and len(test) == len(set(test)) == pytest.approx(30, abs=2)
    folds = strict_folds(split.train, 0)
    assert len(folds) == 5 and not any(set(train[a]) & set(train[b]) for a, b in folds)


def test_given_rows_count_once_and_never_if_they_copy_a_training_row():
    rows, origins = copied(60, *SCRIPTS[0], [str, str, "RT {}".format, "@a {}".format])
    task = Task("t", None, rows.first(40), "1", test=rows, shifted=rows)
    split = splits.split(task)
    for part in (split.test, split.shifted):
        assert sorted(origins[text] for text in part.examples) == list(range(40, 60))


def test_a_shared_preamble_makes_no_copies():
    rows, _ = copied(200, *SCRIPTS[0], [str])
    preambles = [" ".join(f"{letter}{i}" for i in range(80)) for letter in "ab"]
    texts = [f"{preambles[i % 2]} {text}" for i, text in enumerate(rows.examples)]
    assert splits.split(Task("t", None, Dataset.build(texts, rows), "1")).sizes.test >= 38


@pytest.mark.parametrize("seed", range(20))
def test_every_group_fold_holds_both_classes(seed):
    rng = np.random.default_rng(seed)
    y, groups = (rng.random(40) < 0.15) * 1, rng.integers(0, 15, 40)
    folds = strict_folds(Labels.of(y, groups=groups), seed)
    assert folds and sorted(np.concatenate([held for _, held in folds])) == list(range(40))
    for rows, held in folds:
        assert set(y[held]) == set(y[rows]) == {0, 1} and not set(groups[rows]) & set(groups[held])
