"""The fixed plan: leads from the seen rows, for the held-out rows to confirm or refute."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy import sparse
from scipy.special import rel_entr

from interp_probe.analyses.investigation import claims
from interp_probe.analyses.investigation.claims import Claim, Predicate
from interp_probe.analyses.investigation.inquiry import Answered, Inquiry
from interp_probe.analyses.pruning import evidence
from interp_probe.analyses.pruning.selection import spurious
from interp_probe.latents.evidence import FIRING_SHARE
from interp_probe.shortcuts import differences, mining
from interp_probe.shortcuts.changes import has_new_words
from interp_probe.shortcuts.cues import Cue
from interp_probe.support.progress import track

MOST_SLICES, MOST_CLASSES = 5, 6
LEAST_ROWS = 8  # in a slice
LEAST_GAP = 0.08  # between a word's rates among the errors and the rest
SEED_WORDS, LATENTS = 4, 3
CLUSTERS = (4, 8, 16)
LENGTH_QUANTILES = (0.1, 0.25)
LATENT_HANDICAP = 0.8  # words and topics are easier to read, and to act on


def leads(inquiry: Inquiry) -> list[Claim]:
    with track("Looking for shortcuts"):
        found = _shortcuts(inquiry)
    with track("Looking for slices where errors gather"):
        found += _slices(inquiry)
    if inquiry.shifted:
        with track("Comparing the shifted texts"):
            found += _shifts(inquiry, inquiry.shifted)
    return found + [Claim("leak")] * bool(inquiry.copied)


def surprise(inside: Any, wrong: np.ndarray, y: np.ndarray) -> np.ndarray:
    """Kulldorff's scan statistic for each column of `inside` [rows, slices], summed over classes.

    It is the log-likelihood ratio for more errors inside the slice than elsewhere in the class.
    """
    total = np.zeros(inside.shape[1])
    for own in (y == code for code in np.unique(y)):
        rows, errors, rate = own * 1.0 @ inside, (own & wrong) * 1.0 @ inside, wrong[own].mean()
        sides = ((rows, errors), (own.sum() - rows, wrong[own].sum() - errors))
        ratio = sum(rel_entr(e, n * rate) + rel_entr(n - e, n * (1 - rate)) for n, e in sides)
        total += np.where(errors > rows * rate, ratio, -ratio)
    return np.asarray(total * (np.ones(len(y)) @ inside >= LEAST_ROWS))


def _shortcuts(inquiry: Inquiry) -> list[Claim]:
    context = inquiry.context
    _, mined, rows = evidence.find_cues(context)
    suspects = evidence.judge_cues(context, mined, rows, ())
    found = [(claims.of_cues([own.rates.cue]), own.judgement) for own in suspects]
    for concept in evidence.find_concepts(context, [], spurious(suspects)):
        present, policy = concept.present(rows), inquiry.policy
        agree = [abs(np.mean(own.present(rows) == present) - 0.5) + 0.5 for own in suspects]
        if max(agree, default=0) <= policy.same_rows:
            found.append((claims.of_concept(concept.rates.concept), concept.judgement))
        elif not found[place := int(np.argmax(agree))][1].known:  # the cue is its plainer name
            found[place] = (found[place][0], concept.judgement)
    return [
        Claim("shortcut", where, judgement=own) for where, own in found if own.verdict != "fitting"
    ]


def _slices(inquiry: Inquiry) -> list[Claim]:
    """Greedy covering: the rows of each slice are set aside before the next is chosen."""
    rows, wrong = inquiry.seen.rows, inquiry.seen.wrong
    worst = np.argsort(-np.bincount(rows.y, wrong), kind="stable")[:MOST_CLASSES].tolist()
    scopes = {None: np.ones(len(rows), bool)} | {code: rows.y == code for code in worst}
    scopes = {label: own for label, own in scopes.items() if 0 < wrong[own].sum() < own.sum()}
    weights = dict.fromkeys(_general(inquiry), 1.0)
    for scope in scopes.values():
        weights |= dict.fromkeys(_worded(inquiry, scope), 1.0)
    weights |= dict.fromkeys(_latents(inquiry, list(scopes.values())), LATENT_HANDICAP)
    present = {where: where.present(rows) for where in weights}
    present = {w: own for w, own in present.items() if wrong[own].sum() > own.sum() * wrong.mean()}
    weights = {where: weights[where] for where in present}
    candidates = [Claim("errors", where, label) for label in scopes for where in weights]
    found, left = [], np.ones(len(rows), bool)
    if candidates:
        table = np.column_stack(
            [own & scope for scope in scopes.values() for own in present.values()]
        )
        handicaps = np.tile(list(weights.values()), len(scopes))
    for _ in range(MOST_SLICES * bool(candidates)):
        scores = surprise(table[left], wrong[left], rows.y[left]) * handicaps
        if scores[best := int(scores.argmax())] < inquiry.policy.lead:
            break
        found.append(candidates[best])
        left &= ~table[:, best]
    rates = np.bincount(rows.y, wrong) / rows.counts
    if rates.max() - wrong[rows.y != rates.argmax()].mean() >= inquiry.policy.least_excess:
        found.append(Claim("errors", label=int(rates.argmax())))
    return found


def _general(inquiry: Inquiry) -> Iterator[Predicate]:
    """The slices that need no errors to be found."""
    rows, space, column = inquiry.seen.rows, inquiry.context.space, inquiry.settings.slice_column
    if column and (values := rows.column(column)) is not None:
        yield from (claims.of_value(column, value) for value in sorted(set(values)))
    lengths = list(map(len, rows.examples))
    for share in LENGTH_QUANTILES:
        yield claims.of_length(None, max(int(np.quantile(lengths, share)), 1))
        yield claims.of_length(max(int(np.quantile(lengths, 1 - share)), 1), None)
    for count in CLUSTERS:
        if space.words and len(space.rows) >= 2 * LEAST_ROWS * count:
            yield from (claims.of_concept(own) for own in space.clusters(count) if own.words)


def _worded(inquiry: Inquiry, scope: np.ndarray) -> Iterator[Predicate]:
    """The cues that are commoner among the errors, and the topics that grow from such words."""
    rows, space = inquiry.seen.rows.take(np.flatnonzero(scope)), inquiry.context.space
    wrong = inquiry.seen.wrong[scope]
    for mined in mining.mine(rows.examples, wrong * 1, LEAST_GAP, final=False):
        if mined.auc > 0.5:
            yield claims.of_cues([mined.cue])
    if space.words:
        has = space.has(inquiry.seen.rows)[np.flatnonzero(scope)]
        gaps = (wrong / wrong.sum() - ~wrong / (~wrong).sum()) @ has
        for place in np.argsort(-surprise(has, wrong, rows.y), kind="stable")[:SEED_WORDS]:
            topic = space.topic(space.words[place], gaps)
            yield claims.of_cues([Cue("phrase", space.words[place])])
            if topic.words[1:]:
                yield claims.of_concept(topic)
                yield claims.of_cues([Cue("phrase", word) for word in topic.words])


def _latents(inquiry: Inquiry, scopes: list[np.ndarray]) -> list[Predicate]:
    if not inquiry.extractor.source:
        return []
    X, wrong, y = inquiry.latents, inquiry.seen.wrong, inquiry.seen.rows.y
    cuts = FIRING_SHARE * X.max(axis=0).toarray().ravel()
    fires = (X.data > np.repeat(cuts, np.diff(X.indptr))) * 1.0
    firing = sparse.csc_array((fires, X.indices, X.indptr), shape=X.shape).tocsr()
    best: list[int] = []
    for own in map(np.flatnonzero, scopes):
        scores = surprise(firing[own], wrong[own], y[own])
        top = np.argsort(-scores, kind="stable")[:LATENTS].tolist()
        best += [i for i in top if scores[i] * LATENT_HANDICAP >= inquiry.policy.lead]
    found = (claims.of_latents(inquiry, [latent]) for latent in dict.fromkeys(best))
    return [own for own in found if own.words]


def _shifts(inquiry: Inquiry, shifted: Answered) -> list[Claim]:
    texts, moved = inquiry.seen.rows.examples, shifted.rows.examples
    if has_new_words(texts, moved):
        return [Claim("shift")]
    models = (inquiry.context.encoder, inquiry.extractor)
    signals = (own.signal for own in differences.find(texts, moved, models, inquiry.policy))
    wheres = [claims.of_cues([s]) if isinstance(s, Cue) else claims.of_concept(s) for s in signals]
    return [Claim("shift", where) for where in [*wheres, None]]
