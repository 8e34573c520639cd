"""Local descriptions. Each is a rule that can be run, so it is scored on just what it says."""

from collections import Counter, defaultdict
from dataclasses import dataclass
from itertools import starmap, zip_longest

from interp_probe.latents import patterns
from interp_probe.latents.evidence import Evidence
from interp_probe.latents.patterns import Pattern
from interp_probe.latents.windows import Window

MOST_PATTERNS = 10
AFFIX_WORDS = 5  # an affix that fewer different words share is described by those words
LEAST_GAIN = 0.015
# Where two patterns cover the same examples, the plainer one is the better description.
PLAINNESS = {"word": 1.0, "mark": 1.0, "after": 0.9, "first": 0.9, "near": 0.75}


@dataclass(frozen=True)
class Rule:
    patterns: tuple[Pattern, ...]  # it fires where any of these is true
    shares: tuple[float, ...]  # of the studied activation that each one accounts for
    words: tuple[tuple[str, ...], ...] = ()  # for each, the commonest words that it was seen on

    def __str__(self) -> str:
        if not self.patterns:
            return "No word, position or formatting accounts for where it fires."
        first, *others = starmap(Pattern.named, zip_longest(self.patterns, self.words))
        return f"Fires on {first}" + (f"; also on {', '.join(others)}." if others else ".")

    def fires(self, example: Window) -> bool:
        return not patterns.in_window(example).isdisjoint(self.patterns)

    def fits_marks(self, example: Window) -> bool:
        return not patterns.at_spans(example, example.strong_spans).isdisjoint(self.patterns)

    @property
    def formatting_share(self) -> float:
        pairs = zip(self.patterns, self.shares, strict=True)
        return sum(share for pattern, share in pairs if pattern.is_formatting) / (
            sum(self.shares) or 1
        )

    @property
    def trigger(self) -> str | None:
        """The literal text that most sets the latent off, if there is one."""
        return next((p.value for p in self.patterns if p.kind in ("word", "mark")), None)


def learn(evidence: Evidence) -> Rule:
    """Add, one at a time, the pattern that covers most new firing and least new silence."""
    firing, silent = evidence.firing, evidence.silent
    total = sum(example.peak**2 for example in firing)
    weights = [example.peak**2 / total for example in firing]  # strong examples say the most
    hits, misses = defaultdict(set), defaultdict(set)
    for i, example in enumerate(firing):
        for pattern in patterns.at_spans(example, [example.focus]):
            hits[pattern].add(i)
    least = min(2, len(firing))
    candidates = frozenset(pattern for pattern, rows in hits.items() if len(rows) >= least)
    candidates = candidates or frozenset(pattern for pattern in hits if pattern.kind == "word")
    for i, example in enumerate(silent):
        for pattern in patterns.in_window(example) & candidates:
            misses[pattern].add(i)

    focus = list(map(patterns.focus_word, firing))

    def words(pattern: Pattern) -> Counter[str]:
        return Counter(focus[i] for i in sorted(hits[pattern]))

    def gain(pattern: Pattern) -> float:
        if pattern.kind in patterns.AFFIXES:
            seen = words(pattern)
            if len(seen) < AFFIX_WORDS or 2 * max(seen.values()) > seen.total():
                return 0
        covered = sum(weights[i] for i in hits[pattern]) * PLAINNESS.get(pattern.kind, 0.85)
        return covered - len(misses[pattern]) / max(len(silent), 1)

    # Sorted, so that a tie goes to the longer phrase and never to the order of a set.
    left = sorted(candidates, key=lambda pattern: (-len(pattern.value), pattern))
    chosen: dict[Pattern, float] = {}
    shown = []
    while left and len(chosen) < MOST_PATTERNS:
        gains = {pattern: gain(pattern) for pattern in left}
        best = max(gains, key=gains.__getitem__)
        if gains[best] < LEAST_GAIN:
            break
        best = _fuller_phrase(best, gains)
        covered, spoiled = set(hits[best]), set(misses[best])
        shown.append(tuple(word for word, _ in words(best).most_common(2)))
        chosen[best] = sum(weights[i] for i in covered)
        for pattern in left:
            hits[pattern] -= covered
            misses[pattern] -= spoiled
        left = [pattern for pattern in left if hits[pattern]]
    return Rule(tuple(chosen), tuple(chosen.values()), tuple(shown))


def _fuller_phrase(best: Pattern, gains: dict[Pattern, float]) -> Pattern:
    """ "ice cream" says more than "cream", where it accounts for most of the same firing."""
    if best.kind != "word":
        return best
    fuller = (
        pattern
        for pattern, gain in gains.items()
        if pattern.kind == "word"
        and pattern.value.endswith(best.value)
        and gain >= 0.8 * gains[best]
    )
    return next(fuller)
