"""Sorts a latent's examples into those for describing, for revising and for scoring.

No text is in two of the three, so a score is never earned on what the describer saw.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache

import numpy as np

from interp_probe.latents.windows import TOKENS_AFTER, TOKENS_BEFORE, Window, decoy, spread, window
from interp_probe.model.trace import Trace
from interp_probe.results.latents import Excerpt, View
from interp_probe.support.words import TOKEN

# Texts are dealt out in order of activation, so that each use gets every strength.
DEAL = np.array(["study", "test", "study", "validation", "study", "test"])
LEAST_TO_SCORE = 9  # firing texts; with fewer, all of them go to the describer
# The faint tail of a latent is mostly interference from others. It is neither firing nor silent.
FIRING_SHARE = 0.25
STUDY_EXAMPLES = 200
STUDY_SILENT = 400
QUIZ_EXAMPLES = 16
HARD_CANDIDATES = 600
HISTOGRAM_BINS = 12


@dataclass(frozen=True)
class Quiz:
    firing: list[Window]  # across all strengths
    random: list[Window]  # silent
    hard: list[Window]  # silent, but worded like the firing ones
    decoys: list[Window]  # silent, with made-up marks


class Evidence:
    def __init__(
        self,
        latent: int | str,
        tracer: Callable[[Sequence[str]], Trace],
        texts: Sequence[str],
        task_texts: int,
        seed: int,
        trace: Trace | None = None,
    ):
        """The first `task_texts` are the task's, and the rest background. `trace` is theirs."""
        trace = trace or tracer(texts)
        self.tracer, self.texts = tracer, texts
        self.latent = latent
        self.trace = trace
        self.task_texts = task_texts
        self.seed = seed
        self.peak = float(trace.peaks.max(initial=0))

        order = np.argsort(-trace.peaks, kind="stable")
        self._firing = order[trace.peaks[order] > FIRING_SHARE * self.peak]
        self._use = DEAL[np.arange(len(trace.texts)) % len(DEAL)]
        dealt = DEAL[np.arange(len(self._firing)) % len(DEAL)]
        self._use[self._firing] = dealt if len(self._firing) >= LEAST_TO_SCORE else "study"

    @property
    def dead(self) -> bool:
        return self.peak <= 0

    @cached_property
    def firing(self) -> list[Window]:
        """For the describer, strongest first."""
        return self._examples(self._firing[self._use[self._firing] == "study"], STUDY_EXAMPLES)

    @cached_property
    def silent(self) -> list[Window]:
        """For the describer."""
        return [window(self.trace, *place) for place in self._silent("study")[:STUDY_SILENT]]

    def quiz(self, use: str) -> Quiz | None:
        """None if the latent fires too rarely, or too often, to be tested."""
        seen = {example.text for example in self.firing + self.silent}
        rows = self._firing[self._use[self._firing] == use]
        firing = [e for e in self._examples(rows, 2 * QUIZ_EXAMPLES) if e.text not in seen]
        firing = [firing[i] for i in spread(len(firing), QUIZ_EXAMPLES)]
        places: dict[str, tuple[Window, tuple[int, int]]] = {}
        for place in self._silent(use)[:HARD_CANDIDATES]:
            example = window(self.trace, *place)
            if example.text not in seen:
                places.setdefault(example.text, (example, place))
        silent = list(places.values())
        count = min(QUIZ_EXAMPLES, len(silent) // 3)
        if not firing or not count:
            return None
        random, marked, rest = silent[:count], silent[count : 2 * count], silent[2 * count :]
        decoys = [
            decoy(self.trace, *place, firing[i % len(firing)])
            for i, (_, place) in enumerate(marked)
        ]
        hard = look_alikes(firing, [example for example, _ in rest])
        return Quiz(firing, [example for example, _ in random], hard, decoys)

    def views(self, fits: Callable[[Window], bool]) -> dict[str, View]:
        """What the latent does on the task's texts and on the background's, for a report.

        Of the strongest examples, those that its description `fits` come first.
        """
        bounds = {"task": (0, self.task_texts), "background": (self.task_texts, len(self._use))}
        return {name: self._view(a, b, fits) for name, (a, b) in bounds.items() if a < b}

    def _view(self, first: int, last: int, fits: Callable[[Window], bool]) -> View:
        values = self.trace.values[self.trace.starts[first] : self.trace.starts[last]]
        peaks = self.trace.peaks[first:last]
        rows = first + np.argsort(-peaks, kind="stable")[: np.count_nonzero(peaks > 0)]
        groups = {"top": rows[:12], "75%": rows[len(rows) // 4 :][:4]}
        groups |= {"50%": rows[len(rows) // 2 :][:4], "25%": rows[3 * len(rows) // 4 :][:4]}
        shown: dict[str, Excerpt] = {}
        for quantile, some in groups.items():
            fresh = [e for e in self._examples(some, len(some), True) if e.text not in shown]
            if quantile == "top":
                fresh.sort(key=lambda example: not fits(example))
            for example in fresh[: 4 if quantile == "top" else 1]:
                shown[example.text] = example.excerpt(quantile)
        counts = np.histogram(values[values > 0], HISTOGRAM_BINS, (0, self.peak or 1))[0]
        density = float(counts.sum() / max(len(values), 1))
        return View(density=density, histogram=counts.tolist(), examples=list(shown.values()))

    def _examples(self, rows: np.ndarray, most: int, tidy: bool = False) -> list[Window]:
        windows = (window(self.trace, int(rows[i]), tidy=tidy) for i in spread(len(rows), most))
        return list({example.text: example for example in windows}.values())

    def _silent(self, use: str) -> list[tuple[int, int]]:
        """A random token in each text whose window holds no firing, in random order."""
        rng = np.random.default_rng(self.seed)
        starts, lengths = self.trace.starts[:-1], np.diff(self.trace.starts)
        tokens = (rng.random(len(lengths)) * lengths).astype(int)
        fired = np.concatenate([[0], np.cumsum(self.trace.values > 0)])
        first = starts + np.maximum(tokens - TOKENS_BEFORE, 0)
        last = starts + np.minimum(tokens + TOKENS_AFTER + 1, lengths)
        quiet = (fired[last] == fired[first]) & (lengths > 0) & (self._use == use)
        rows = rng.permutation(len(lengths))
        return [(row, int(tokens[row])) for row in rows[quiet[rows]].tolist()]


def look_alikes(firing: list[Window], silent: list[Window]) -> list[Window]:
    """For each firing example, the silent one that best matches its firing word and its wording."""
    left = list(dict.fromkeys(silent))
    wordings = [_words(example.text) for example in left]
    chosen = []
    for example in firing[: len(left)]:
        words, trigger = _words(example.text), _words(example.text[slice(*example.focus)])
        shared = [len(words & own) for own in wordings]
        likeness = [
            (not trigger.isdisjoint(own)) + both / (len(words) + len(own) - both or 1)
            for own, both in zip(wordings, shared, strict=True)
        ]
        best = likeness.index(max(likeness))
        chosen.append(left.pop(best))
        del wordings[best]
    return chosen


@lru_cache(maxsize=20_000)
def _words(text: str) -> frozenset[str]:
    return frozenset(TOKEN.findall(text.casefold()))
