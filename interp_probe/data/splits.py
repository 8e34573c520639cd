"""Training and test rows under the two protocols."""

import math
from collections import Counter
from collections.abc import Hashable, Iterable
from dataclasses import replace

import numpy as np

from interp_probe.data.copies import near_groups
from interp_probe.data.dataset import Part, Split, Task
from interp_probe.errors import InputError, counted
from interp_probe.support.stats import FEW_ROWS, strata

PAPER_ROWS = 5000
PAPER_SHIFT_ROWS = 1500
TRAIN_ROWS = 1024
TEST_ROWS = 100
TEST_SHARE = 0.2


def split(task: Task, protocol: str = "strict", seed: int = 42) -> Split:
    """The standard split. A task that brings its own test rows keeps them."""
    made = _split(task, protocol, seed)
    for name, part in (("test", made.test), ("shifted", made.shifted)):
        if part and (least := int(np.bincount(part.y).min())) < FEW_ROWS:
            label = task.positive if part.y.sum() == least else task.negative
            made.notes.append(
                f"Too few rows: only {counted(least, f'{name} row is', f'{name} rows are')} "
                f'labelled "{label}", so the figures on the {name} rows are rough. Add more.'
            )
    return made


def _split(task: Task, protocol: str, seed: int) -> Split:
    rows = task.binary(task.rows)
    shifted = task.binary(task.shifted) if task.shifted else None
    given = task.binary(task.test) if task.test else None
    for name, part in (("--test", given), ("--shifted", shifted)):
        if part is not None:
            need_both_classes(task, part, 1, name)
    if given is not None:
        return _given_test(task, rows, given, shifted, protocol, seed)
    if protocol == "paper":
        size = min(len(rows), PAPER_ROWS)
        n_train = min(TRAIN_ROWS, size - TEST_ROWS)
        return replace(paper_draw(task, n_train, size - n_train - 1, seed), shifted=shifted)

    drawn = strict_draw(task, seed)
    notes = drawn.notes
    test = _unseen(drawn.test, drawn.train, "test", notes)
    return Split(
        drawn.train, test, shifted and _unseen(shifted, drawn.train, "shifted", notes), notes
    )


def strict_draw(task: Task, seed: int, grouped: bool = True) -> Split:
    """Distinct texts, stratified by class. Near copies stay on one side, if `grouped`."""
    rng = np.random.RandomState(seed)
    # Drawn in the paper's order, so that both protocols train on much the same rows.
    order = np.concatenate([rng.permutation(members) for members in _paper_classes(task)])
    pool, notes = distinct(task.binary(task.rows).take(order))
    need_both_classes(task, pool, 2, "The data, without its repeats,")
    if grouped:
        # A group takes the place of its first row in the file, so that size gives it no priority.
        in_file = np.argsort(pool.rows)
        leaders = in_file[near_groups(pool.take(in_file).texts)][np.argsort(in_file)]
        pool = replace(pool, groups=leaders).take(np.argsort(leaders, kind="stable"))
    share = 1 - TEST_SHARE
    if task.benchmark:
        share = min(share, TRAIN_ROWS / len(pool))
    trains = np.zeros(len(pool), bool)
    kinds = strata(pool.y, pool.groups)
    for kind in np.unique(kinds):
        groups = pool.groups[kinds == kind]
        wanted = math.ceil(share * len(groups)) if kind == 2 else round(share * len(groups))
        early = groups[: max(wanted, 1)]
        spared = early[early != groups[-1]]  # the last group is a test one, unless it is alone
        trains |= np.isin(pool.groups, spared if len(spared) else early)
    for label in set(pool.y) - set(pool.y[~trains]):  # a tiny class, spread over two kinds of group
        trains &= pool.groups != pool.groups[pool.y == label][-1]
    need_both_classes(
        task,
        pool.take(np.flatnonzero(trains)),
        1,
        "With near copies kept together, the training side",
    )
    by_class = np.argsort(-pool.y, kind="stable")
    train, test = (
        pool.take(rng.permutation(by_class[side[by_class]])) for side in (trains, ~trains)
    )
    return Split(train.first(TRAIN_ROWS) if task.benchmark else train, test, notes=notes)


def pruning_split(task: Task, protocol: str, seed: int) -> Split:
    """As `split`, but the paper's pruning study trains on the first rows, and the rest test."""
    standard = split(task, protocol, seed)
    if (
        protocol != "paper"
        or task.test is not None
        or len(task.rows) < PAPER_SHIFT_ROWS + TEST_ROWS
    ):
        return standard
    rows = task.binary(task.rows)
    first = rows.y[:PAPER_SHIFT_ROWS]
    train = [np.flatnonzero(first == label)[: PAPER_SHIFT_ROWS // 2] for label in (1, 0)]
    order = np.random.RandomState(seed).permutation(np.concatenate(train))
    later = Split(rows.take(order), rows.take(range(PAPER_SHIFT_ROWS, len(rows))), standard.shifted)
    # A file that is sorted by label has one class in its first rows.
    return later if all(0 < part.y.mean() < 1 for part in (later.train, later.test)) else standard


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
    rows = task.binary(task.rows)
    parts = [rows.take(rng.permutation(np.concatenate(side))) for side in (train, test)]
    return Split(parts[0], parts[1])


def distinct(part: Part) -> tuple[Part, list[str]]:
    """One row for each text, under its commonest label. Texts whose labels tie are left out."""
    lead: Counter[str] = Counter()
    for text, label in zip(part.texts, part.y.tolist(), strict=True):
        lead[text] += 1 if label else -1
    first: dict[str, int] = {}
    for position, (text, label) in enumerate(zip(part.texts, part.y.tolist(), strict=True)):
        if lead[text] and (lead[text] > 0) == label:
            first.setdefault(text, position)
    notes = []
    if repeats := len(part) - len(lead):
        notes.append(
            f"Left out as repeats of another row's text: {counted(repeats, 'row', 'rows')}."
        )
    if tied := len(lead) - len(first):
        notes.append(
            f"Left out for carrying both labels equally often: {counted(tied, 'text', 'texts')}."
        )
    return part.take(list(first.values())), notes


def need_both_classes(task: Task, part: Part, least: int, what: str) -> None:
    positives = int(part.y.sum())
    if min(positives, len(part) - positives) < least:
        raise InputError(
            f"{what} has {positives} rows labelled {task.positive!r} and {len(part) - positives} "
            f"labelled {task.negative!r}. Give it at least {least} of each."
        )


def _paper_classes(task: Task) -> tuple[np.ndarray, np.ndarray]:
    """Row numbers of the paper's class 1 (the label that sorts last), and of the others."""
    classes = task.classes
    one = classes[-1] if len(classes) == 2 else task.positive
    is_one = np.array([label == one for label in task.rows.labels])
    return np.flatnonzero(is_one), np.flatnonzero(~is_one)


def _given_test(
    task: Task, train: Part, test: Part, shifted: Part | None, protocol: str, seed: int
) -> Split:
    train = train.take(np.random.RandomState(seed).permutation(len(train)))
    notes: list[str] = []
    if protocol == "strict":
        train, notes = distinct(train)
        train = replace(train, groups=near_groups(train.texts))
        test = _unseen(test, train, "test", notes)
        shifted = shifted and _unseen(shifted, train, "shifted", notes)
    need_both_classes(task, train, 1, "The training data")
    return Split(train, test, shifted, notes)


def _unseen(part: Part, train: Part, name: str, notes: list[str]) -> Part:
    """Without the rows that a probe could answer from memory, or that would be counted twice."""
    known, seen = set(train.texts), len(train)
    new = part.take([i for i, text in enumerate(part.texts) if text not in known])
    new = new.take(_firsts(zip(new.texts, new.y.tolist(), strict=True)))
    groups = near_groups(train.texts + new.texts, sure=True)[seen:]
    new = replace(new, groups=groups).take(np.flatnonzero(groups >= seen))
    kept = new.take(_firsts(zip(new.groups.tolist(), new.y.tolist(), strict=True)))
    if len(kept) < len(part):
        copies = counted(len(part) - len(kept), f"{name} row", f"{name} rows")
        notes.append(
            f"Left out as the same, or nearly, as a training row or another {name} row: {copies}."
        )
    if len(set(kept.y.tolist())) < 2:
        raise InputError(
            f"The {name} rows need both classes, in texts that are not copies or near copies of "
            f"training texts. Only {len(kept)} of {len(part)} are new. Give more varied texts."
        )
    return replace(kept, groups=near_groups(kept.texts))


def _firsts(keys: Iterable[Hashable]) -> list[int]:
    first: dict[Hashable, int] = {}
    for position, key in enumerate(keys):
        first.setdefault(key, position)
    return list(first.values())
