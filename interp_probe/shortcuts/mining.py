"""Finds the surface cues that tell one class from the other."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from statistics import NormalDist

import numpy as np
import regex

from interp_probe.data.dataset import Dataset
from interp_probe.data.example import BREAK
from interp_probe.latents.interpreter import Signal
from interp_probe.shortcuts.cues import CASES, Cue
from interp_probe.support.words import TOKEN, WORD, lower_case

NEXT_TOKEN = regex.compile(rf"\s*(?:{TOKEN.pattern})")
LAST_TOKEN = regex.compile(rf"(?:{TOKEN.pattern})\s*\Z")
FALSE_ALARM = 0.01  # the chance of any false cue, across all those tried
MOST_ROWS = 3000
MOST_SEEDS = 40
MOST_GROWTH = 24


@dataclass(frozen=True)
class CueRates:
    cue: Cue
    rates: tuple[float, float]  # in the negative class, and in the positive
    contrast: int = 0  # among many classes, the one that stands as positive

    @property
    def gap(self) -> float:
        return abs(self.rates[1] - self.rates[0])

    @property
    def auc(self) -> float:
        return 0.5 + (self.rates[1] - self.rates[0]) / 2

    def signal(self, number: int, contrast: str | None = None) -> Signal:
        return Signal(
            f"cue_{number}",
            str(self.cue),
            self.cue.rule,
            auc=self.auc,
            is_cue=True,
            contrast=contrast,
            rates=self.rates,
        )


def rates(present: np.ndarray, y: np.ndarray) -> tuple[float, float]:
    return float(present[y == 0].mean()), float(present[y == 1].mean())


def measure(cue: Cue, texts: Sequence[str], y: np.ndarray) -> CueRates:
    return CueRates(cue, rates(cue.present(texts), y))


def mine(
    texts: Sequence[str], y: np.ndarray, least_gap: float, most: int = 8, final: bool = True
) -> list[CueRates]:
    """Cues whose rates in the classes differ by `least_gap` and beyond chance, strongest first.

    Each is grown to its full extent, and those that vanish once a stronger one is taken out of the
    texts are part of that one. A search that is not `final` makes no allowance for the many
    cues tried, since its finds are to be confirmed on other rows.
    """
    rows = np.concatenate([np.flatnonzero(y == label)[: MOST_ROWS // 2] for label in (0, 1)])
    texts, y = [texts[i] for i in rows.tolist()], y[rows]
    found: list[CueRates] = []
    cleaned = texts
    for seed in _seeds(texts, y, least_gap, final):
        if measure(seed, cleaned, y).gap < least_gap:
            continue
        grown = _grow(measure(seed, texts, y), texts, y)
        if any(
            known.cue.kind == grown.cue.kind != "case" and known.cue.found(grown.cue.text)
            for known in found
        ):
            continue  # a special case of one that is already known
        found.append(grown)
        if len(found) == most:
            break
        cleaned = [found[-1].cue.remove(text) for text in cleaned]
    return sorted(found, key=lambda mined: -mined.gap)


def mine_classes(data: Dataset, least_gap: float, most: int = 8) -> list[CueRates]:
    """`mine` for each class against the rest. A cue counts where it is strongest."""
    found = [
        replace(own, contrast=place)
        for place, contrast in enumerate(data.contrasts)
        for own in mine(data.examples, contrast.y, least_gap, most)
    ]
    strongest: dict[Cue, CueRates] = {}
    for own in sorted(found, key=lambda own: -own.gap):
        strongest.setdefault(own.cue, own)
    return list(strongest.values())[:most]


def measure_classes(cue: Cue, data: Dataset) -> CueRates:
    found = [measure(cue, data.examples, contrast.y) for contrast in data.contrasts]
    place = max(range(len(found)), key=lambda place: found[place].gap)
    return replace(found[place], contrast=place)


def locate(text: str, texts: Sequence[str]) -> Cue:
    """A cue for a known phrase, tied to the start or the end if it nearly always stands there."""
    options = [Cue("phrase", text), Cue("start", text), Cue("end", text)]
    counts = [sum(map(cue.found, texts)) for cue in options]
    tied = (
        cue for cue, count in zip(options[1:], counts[1:], strict=True) if count > 0.9 * counts[0]
    )
    return next(tied, options[0])


def surface(text: str) -> set[tuple[str, str]]:
    """The kind and text of every small cue in a text."""
    lower = lower_case(text)
    tokens = list(TOKEN.finditer(lower))
    cues = {("phrase", token[0]) for token in tokens}
    cues |= {
        ("phrase", lower[a.start() : b.end()]) for a, b in zip(tokens, tokens[1:], strict=False)
    }
    cues |= {("case", name) for name, (test, _) in CASES.items() if test(text)}
    cues |= {("phrase", blank) for blank in ("\n", "  ", "\t") if blank in text.strip()}
    if tokens:
        cues |= {("start", tokens[0][0]), ("end", tokens[-1][0])}
        cues |= {(kind, c) for kind, c in (("start", text[0]), ("end", text[-1])) if c.isspace()}
    return {cue for cue in cues if BREAK not in cue[1]}


def _seeds(texts: Sequence[str], y: np.ndarray, least_gap: float, final: bool) -> list[Cue]:
    counts: list[Counter[tuple[str, str]]] = [Counter(), Counter()]
    for text, label in zip(texts, y.tolist(), strict=True):
        counts[label].update(surface(text))
    sizes = np.bincount(y, minlength=2).tolist()
    tried = counts[0].keys() | counts[1].keys()
    threshold = -NormalDist().inv_cdf(FALSE_ALARM / 2 / (max(len(tried), 1) if final else 1))
    gaps = {}
    for key in tried:
        gap = abs(counts[1][key] / sizes[1] - counts[0][key] / sizes[0])
        if gap >= least_gap:
            rate = (counts[0][key] + counts[1][key]) / len(y)
            spread = (rate * (1 - rate) * (1 / sizes[0] + 1 / sizes[1])) ** 0.5
            # Less one row's worth, since counts are whole and the rare class may be small.
            if gap - 1 / min(sizes) > threshold * spread:
                gaps[key] = gap
    # Of like cues, one tied to a place says more; and a tag can be what changes the letter case.
    favour = {"start": 0.01, "end": 0.01, "phrase": 0, "case": -0.03}
    order = sorted(gaps, key=lambda key: (-gaps[key] - favour[key[0]], key))
    return [Cue(*key) for key in order[:MOST_SEEDS]]  # type: ignore[arg-type]


def _grow(mined: CueRates, texts: Sequence[str], y: np.ndarray) -> CueRates:
    """Add neighbouring words and marks for as long as the cue stays as telling."""
    if mined.cue.kind == "case" or mined.cue.text.isspace():
        return mined
    favoured = int(mined.auc > 0.5)
    own = [t for t, label in zip(texts, y, strict=True) if label == favoured and mined.cue.found(t)]
    others = [text for text, label in zip(texts, y, strict=True) if label != favoured]
    best = mined.gap
    for side in ("after", "before"):
        for _ in range(MOST_GROWTH):
            longer = _longer(mined.cue, own[:300], others[:300], side)
            trial = longer and measure(longer, texts, y)
            if not trial or trial.gap < 0.95 * best:
                break
            mined, best = trial, max(best, trial.gap)
    # Spelt as in the data, so that inserting it makes a real-looking text.
    spellings = Counter(t[a:b].strip() for t in own[:300] for a, b in mined.cue.spans(t))
    text = spellings.most_common(1)[0][0] if len(mined.cue.text) > 1 else mined.cue.text
    cue = locate(text, texts) if mined.cue.kind == "phrase" else Cue(mined.cue.kind, text)
    return measure(cue, texts, y)


def _longer(cue: Cue, texts: Sequence[str], others: Sequence[str], side: str) -> Cue | None:
    neighbours: Counter[str] = Counter()
    for text in texts:
        for start, end in cue.spans(text)[:5]:
            if side == "after":
                match = NEXT_TOKEN.match(text[end : end + 60])
            else:
                match = LAST_TOKEN.search(text[max(start - 60, 0) : start])
            if match and BREAK not in match[0]:
                neighbours[lower_case(match[0])] += 1
    if not neighbours:
        return None
    extra = neighbours.most_common(1)[0][0]
    if WORD.fullmatch(extra.strip()) and Cue("phrase", extra.strip()).present(others).mean() > 0.9:
        return None  # a word that the other class has too is the frame round the cue
    return Cue(cue.kind, cue.text + extra if side == "after" else extra + cue.text)
