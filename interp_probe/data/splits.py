"""Training and test rows under the two protocols."""

import math
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable
from dataclasses import replace

import numpy as np

from interp_probe.data.copies import linked, near_groups
from interp_probe.data.dataset import Dataset, Split, Task
from interp_probe.data.folds import MIXED, group_strata
from interp_probe.data.targets import Binary, Number
from interp_probe.errors import InputError, counted
from interp_probe.support.stats import FEW_ROWS

PAPER_ROWS = 5000
PAPER_SHIFT_ROWS = 1500
TRAIN_ROWS = 1024
TEST_ROWS = 100
PRUNING_TEST_ROWS = 512  # of a benchmark task, which can have thousands to spare
TEST_SHARE = 0.2


def split(task: Task, protocol: str = "strict", seed: int = 42) -> Split:
    """The standard split. A task that brings its own test rows keeps them."""
    made = _split(task, protocol, seed)
    for name, part in made.held_out.items():
        sizes = (
            zip(part.counts.tolist(), part.target.classes, strict=True)
            if part.target.classes
            else []
        )
        least, label = min(sizes, default=(len(part), None))
        if least < FEW_ROWS:
            rows = counted(least, f"{name} row is", f"{name} rows are")
            which = "given" if label is None else f'labelled "{label}"'
            made.notes.append(
                f"Too few rows: only {rows} {which}, so the figures on the {name} rows are rough. "
                "Add more."
            )
    return made


def _split(task: Task, protocol: str, seed: int) -> Split:
    if protocol == "paper" and (task.columns.group or not isinstance(task.target, Binary)):
        raise InputError(
            "The paper's protocol takes two classes and no groups. Use --protocol strict."
        )
    for name, part in (("--test", task.test), ("--shifted", task.shifted)):
        if part:
            need_variety(part, 1, name, every=False)
    if task.test:
        train = task.data.take(np.random.RandomState(seed).permutation(len(task.data)))
        notes: list[str] = []
        if protocol == "strict":
            train, notes = distinct(train)
            train = replace(train, groups=linked(near_groups(train.examples), train.groups))
        need_variety(train, 1, "The training data")
        made = Split(train, task.test, task.shifted, notes)
    elif protocol == "paper":
        size = min(len(task.data), PAPER_ROWS)
        n_train = min(TRAIN_ROWS, size - TEST_ROWS)
        made = replace(paper_draw(task, n_train, size - n_train - 1, seed), shifted=task.shifted)
    else:
        made = replace(strict_draw(task, seed), shifted=task.shifted)
    if protocol == "paper":
        return made
    new = {name: _unseen(task, part, made, name) for name, part in made.held_out.items()}
    return replace(made, test=new["test"], shifted=new.get("shifted"))


def strict_draw(task: Task, seed: int, grouped: bool = True) -> Split:
    """Distinct texts, stratified. Groups and near copies stay on one side, if `grouped`."""
    rng = np.random.RandomState(seed)
    # Drawn in the paper's order, so that both protocols train on much the same rows.
    classes = (
        _paper_classes(task) if isinstance(task.target, Binary) else [np.arange(len(task.data))]
    )
    pool, notes = distinct(task.data.take(np.concatenate([rng.permutation(c) for c in classes])))
    need_variety(pool, 2, "The data, without its repeats,")
    if grouped:
        # A group takes the place of its first row in the file, so that size gives it no priority.
        in_file = np.argsort(pool.rows)
        firsts = linked(near_groups(pool.take(in_file).examples), pool.groups[in_file])
        leaders = in_file[firsts][np.argsort(in_file)]
        pool = replace(pool, groups=leaders).take(np.argsort(leaders, kind="stable"))
    trains = _training_side(
        pool, min(1 - TEST_SHARE, TRAIN_ROWS / len(pool) if task.benchmark else 1)
    )
    by_class = np.argsort(-pool.y, kind="stable")
    train, test = (pool.take(rng.permutation(by_class[s[by_class]])) for s in (trains, ~trains))
    together = "groups" if task.columns.group else "near copies"
    need_variety(train, 1, f"With {together} kept together, the training side")
    need_variety(test, 1, f"With {together} kept together, the test side", every=False)
    return Split(train.first(TRAIN_ROWS) if task.benchmark else train, test, notes=notes)


def _training_side(pool: Dataset, share: float) -> np.ndarray:
    """The first groups of each stratum."""
    trains, strata = np.zeros(len(pool), bool), group_strata(pool)
    for stratum in np.unique(strata):
        groups = pool.groups[strata == stratum]
        wanted = (math.ceil if stratum == MIXED else round)(share * len(groups))
        early = groups[: max(wanted, 1)]
        spared = early[early != groups[-1]]  # the last group is a test one, unless it is alone
        trains |= np.isin(pool.groups, spared if len(spared) else early)
    if trains.all():
        trains &= pool.groups != pool.groups[-1]
    for code in range(len(pool.target.classes)):  # a tiny class, spread over several strata
        own = pool.groups[pool.y == code]
        if trains[pool.y == code].all() and own[0] != own[-1]:
            trains &= pool.groups != own[-1]
        if not trains[pool.y == code].any():
            trains |= pool.groups == own[0]
    return trains


def pruning_split(task: Task, protocol: str, seed: int) -> Split:
    """As `split`, with fewer test rows. The paper's study trains on a file's first rows."""
    standard, rows = split(task, protocol, seed), task.data
    if protocol != "paper" and task.benchmark and not task.test:
        return replace(standard, test=standard.test.first(PRUNING_TEST_ROWS))
    if protocol != "paper" or task.test or len(rows) < PAPER_SHIFT_ROWS + TEST_ROWS:
        return standard
    first = rows.y[:PAPER_SHIFT_ROWS]
    train = [np.flatnonzero(first == label)[: PAPER_SHIFT_ROWS // 2] for label in (1, 0)]
    order = np.random.RandomState(seed).permutation(np.concatenate(train))
    later = Split(rows.take(order), rows.take(range(PAPER_SHIFT_ROWS, len(rows))), standard.shifted)
    # A file that is sorted by label has one class in its first rows.
    return later if later.train.counts.all() and later.test.counts.all() else standard


def paper_draw(
    task: Task, n_train: int, n_test: int, seed: int, share: float = 0.5, limit: int = PAPER_ROWS
) -> Split:
    """The authors' draw, call for call. `share` is that of the label that sorts last."""
    ones, zeros = (members[members < limit] for members in _paper_classes(task))
    sizes = [(math.ceil(share * n), n - math.ceil(share * n)) for n in (n_train, n_test)]
    needed = np.sum(sizes, axis=0)
    if n_train < 2 or needed[0] > len(ones) or needed[1] > len(zeros):
        raise InputError(
            f"The paper's protocol needs balanced classes and over {TEST_ROWS + 1} rows, but "
            f"{task.name} has {len(ones)} and {len(zeros)}. Use --protocol strict."
        )
    rng = np.random.RandomState(seed)
    train = [rng.choice(*draw, replace=False) for draw in zip((ones, zeros), sizes[0], strict=True)]
    unused = (np.setdiff1d(ones, train[0]), np.setdiff1d(zeros, train[1]))
    test = [rng.choice(*draw, replace=False) for draw in zip(unused, sizes[1], strict=True)]
    parts = [task.data.take(rng.permutation(np.concatenate(side))) for side in (train, test)]
    return Split(parts[0], parts[1])


def distinct(part: Dataset) -> tuple[Dataset, list[str]]:
    """One row for each text: with its commonest label, unless two tie, or with its mean number."""
    places = defaultdict(list)
    for position, example in enumerate(part.examples):
        places[example].append(position)
    y, kept = part.y.copy(), []
    for own in places.values():
        if len(own) == 1 or isinstance(part.target, Number):
            kept.append(own[0])
            y[own[0]] = y[own].mean() if own[1:] else y[own[0]]
        else:
            (label, most), *rest = Counter(y[own].tolist()).most_common(2)
            if not rest or most > rest[0][1]:
                kept.append(next(position for position in own if y[position] == label))
    notes = []
    if repeats := len(part) - len(places):
        what = "text" if part.activations is None else "activations"
        notes.append(
            f"Left out as repeats of another row's {what}: {counted(repeats, 'row', 'rows')}."
        )
    if tied := len(places) - len(kept):
        notes.append(
            f"Left out for carrying two labels equally often: {counted(tied, 'text', 'texts')}."
        )
    return replace(part, y=y).take(sorted(kept)), notes


def need_variety(part: Dataset, least: int, what: str, every: bool = True) -> None:
    """So many rows in `every` class, or in two of them; or so many different numbers, and more."""
    if isinstance(part.target, Number):
        if (found := len(np.unique(part.y))) < 2 or len(part) < 5 * least - 3:
            raise InputError(
                f"{what} has {counted(len(part), 'row', 'rows')} and "
                f"{counted(found, 'different number', 'different numbers')}. Give it more of both."
            )
        return
    sizes = sorted(zip(part.counts.tolist(), part.target.classes, strict=True))
    size, label = sizes[0] if every else sizes[-2]
    if size < least:
        stray = ", or mend that label if it is a stray one" * (len(sizes) > 2 and every)
        raise InputError(
            f"{what} has {counted(size, 'row', 'rows')} labelled {label!r}, of {len(part):,}. Give "
            f"it at least {least} of each class{stray}."
        )


def _paper_classes(task: Task) -> list[np.ndarray]:
    """Row numbers of the paper's class 1 (the label that sorts last), and of the others."""
    assert isinstance(task.target, Binary)
    negative, positive = task.target.classes
    one = int(task.target.pooled or positive > negative)
    return [np.flatnonzero(task.data.y == code) for code in (one, 1 - one)]


def _unseen(task: Task, part: Dataset, made: Split, name: str) -> Dataset:
    """Without the rows that a probe could answer from memory, or that would be counted twice."""
    train, total = made.train, len(part)
    own, trained = part.column(task.columns.group), train.column(task.columns.group)
    if own is not None and trained is not None:
        known = set(trained) - {""}
        part = part.take([i for i, group in enumerate(own) if group not in known])
        if shared := total - len(part):
            rows = counted(shared, f"{name} row", f"{name} rows")
            made.notes.append(f"Left out for sharing a group with a training row: {rows}.")
    known, seen = set(train.examples), len(train)
    new = part.take([i for i, text in enumerate(part.examples) if text not in known])
    new = new.take(_once(task, new, new.examples))
    groups = near_groups(train.examples + new.examples, sure=True)[seen:]
    new = new.take(np.flatnonzero(groups >= seen))
    kept = new.take(_once(task, new, groups[groups >= seen].tolist()))
    if len(kept) < len(part):
        copies = counted(len(part) - len(kept), f"{name} row", f"{name} rows")
        made.notes.append(
            f"Left out as copies or near copies of a training row or another {name} row: {copies}."
        )
    if len(set(kept.y.tolist())) < 2:
        grouped = ", and are in other groups" * (own is not None)
        raise InputError(
            f"The {name} rows need two different labels, in texts that are not copies or near "
            f"copies of training texts{grouped}. Only {len(kept)} of {total} are new. Give more "
            "varied texts."
        )
    return replace(kept, groups=linked(near_groups(kept.examples), kept.groups))


def _once(task: Task, part: Dataset, keys: Iterable[Hashable]) -> list[int]:
    """The first row for each key, label and slice."""
    slices = part.column(task.columns.slice)
    first: dict[Hashable, int] = {}
    for position, key in enumerate(keys):
        first.setdefault((key, part.y[position], slices is None or slices[position]), position)
    return list(first.values())
