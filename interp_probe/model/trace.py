"""One latent's activation on every token of some texts."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np


@dataclass(frozen=True)
class Trace:
    texts: list[str]
    starts: np.ndarray  # text i has tokens starts[i] to starts[i + 1]
    offsets: np.ndarray  # [tokens, 2]: start and end, in characters of the token's text
    values: np.ndarray  # [tokens]

    def tokens(self, row: int) -> tuple[np.ndarray, np.ndarray]:
        """The offsets and values of one text."""
        own = slice(self.starts[row], self.starts[row + 1])
        return self.offsets[own], self.values[own]

    @cached_property
    def peaks(self) -> np.ndarray:
        """The strongest activation in each text."""
        peaks = np.zeros(len(self.texts), np.float32)
        filled = np.diff(self.starts) > 0
        if filled.any():
            peaks[filled] = np.maximum.reduceat(self.values, self.starts[:-1][filled])
        return peaks


def make_traces(texts: list[str], rows: list[tuple[np.ndarray, np.ndarray]]) -> list[Trace]:
    """One trace a column, from each text's offsets and [tokens, columns] values."""
    starts = np.cumsum([0, *(len(offsets) for offsets, _ in rows)])
    offsets = np.concatenate([offsets for offsets, _ in rows])
    values = np.concatenate([values for _, values in rows])
    return [Trace(texts, starts, offsets, column) for column in np.ascontiguousarray(values.T)]
