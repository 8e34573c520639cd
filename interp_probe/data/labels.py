"""The spelling of labels, and which of them is the positive class."""

import re
import unicodedata
from collections import Counter
from collections.abc import Sequence
from itertools import permutations

from interp_probe.data.dataset import PositiveBy

NUMBER = re.compile(r"[+-]?\d+(\.\d+)?")
BOOLEANS = [("false", "true"), ("no", "yes"), ("f", "t"), ("n", "y")]


class Spellings:
    """Makes one label of those that differ only in case, padding or a final ".0"."""

    def __init__(self) -> None:
        self.known: dict[str, str] = {}
        self.notes: list[str] = []

    def named(self, labels: list[str], names: list[str] | None) -> list[str]:
        """A ClassLabel's codes as its names, unless the training rows came as bare codes."""
        if not names or (self.known and self.known.keys().isdisjoint(map(fold, names))):
            return labels
        by_code = {str(code): name for code, name in enumerate(names)}
        # Other files, and --positive, may still give the code.
        if not any(NUMBER.fullmatch(name) for name in names):
            self.known = {code: plain(name) for code, name in by_code.items()} | self.known
        return [by_code.get(label, "") for label in labels]

    def tidy(self, labels: list[str]) -> list[str]:
        tidied = {}
        for label, _ in Counter(labels).most_common():
            tidied[label] = self.known.setdefault(fold(label), plain(label))
            if tidied[label] != label:
                self.notes.append(f"The label {label!r} was read as {tidied[label]!r}.")
        return [tidied[label] for label in labels]


def plain(label: str) -> str:
    """Without padding, and with a whole number as an integer, however a spreadsheet wrote it."""
    label = label.strip()
    if re.fullmatch(r"[+-]?\d+([.,]0+([eE]\+?0+)?|[eE]\+00)|[０-９]+", label):
        return str(int(re.split("[.,eE]", label)[0]))
    return label


def fold(label: str) -> str:
    return unicodedata.normalize("NFKC", plain(label)).casefold()


def usual_positive(classes: Sequence[str], code_one: str | None) -> tuple[str, PositiveBy]:
    """The positive class by the labels alone, and what settles it."""
    if all(map(NUMBER.fullmatch, classes)):
        return max(classes, key=float), "value"
    ordered = sorted(classes, key=str.casefold)
    if tuple(map(fold, ordered)) in BOOLEANS:
        return ordered[-1], "value"
    if code_one in classes and len(classes) == 2:
        return str(code_one), "code"
    for name, other in permutations(classes, 2) if len(classes) == 2 else []:
        if _denies(other, name):
            return name, "name"
    return ordered[-1], "order"


def _denies(other: str, name: str) -> bool:
    """As "non-toxic" denies "toxic", and "harmless" denies "harmful"."""
    other, name = (re.sub(r"[\W_]", "", label.casefold()) for label in (other, name))
    if denial := re.fullmatch(r"(.+)less", other):
        return name.startswith(denial[1])
    return any(other == prefix + name for prefix in ("no", "non", "not"))
