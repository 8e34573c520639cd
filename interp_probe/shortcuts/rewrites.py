"""Training rows in other words, for data augmentation. Models write them, and each is checked."""

import re
import textwrap
from collections.abc import Sequence
from dataclasses import dataclass, replace
from difflib import SequenceMatcher
from functools import partial

import numpy as np

from interp_probe.data.copies import near_groups
from interp_probe.data.dataset import Dataset
from interp_probe.data.example import Example
from interp_probe.errors import InputError
from interp_probe.latents import translate
from interp_probe.llm import prompts
from interp_probe.llm.client import Client
from interp_probe.llm.messages import Answer, Request
from interp_probe.llm.votes import vote
from interp_probe.results.pruning import Augmented
from interp_probe.support.words import tokens

LOCAL_CHARACTERS, LLM_CHARACTERS = 60_000, 240_000  # the most, for each kind of rewrite
PIECE_CHARACTERS = 240  # a small translation model loses its way in longer texts
LEAST_KEPT = 0.4  # of a text's words, by a rewrite that only flips its label
TEXTS_A_CALL = 10

Flip = tuple[str, str, str]  # a text, its label, and the label that it is to get


class Rewritten(Answer):
    rewrites: list[str]


@dataclass(frozen=True)
class Rewrites:
    originals: Dataset
    rows: Dataset  # each in its original's group, and so on its side of every fold
    info: Augmented


def rewrite(
    train: Dataset,
    kind: str,
    description: str | None,
    client: Client | None,
    held_out: Sequence[str],
) -> Rewrites:
    """`kind` is a language, "paraphrase" or "counterfactual". No rewrite copies `held_out`."""
    rows = _sample(train, LLM_CHARACTERS if client else LOCAL_CHARACTERS)
    if kind.strip().lower() == "counterfactual":
        kind, y = "counterfactual", (rows.y + 1) % len(rows.target.classes)
        texts = _counterfactuals(rows, y, description, client)
    else:
        kind, y = translate.language_named(kind, client, "--augment"), rows.y
        texts = _translations(rows.examples, kind, client)
    new = replace(rows, y=y, examples=[text or "" for text in texts])
    copies = near_groups([*held_out, *new.examples], sure=True)[len(held_out) :] < len(held_out)
    kept = [i for i, text in enumerate(texts) if text and not copies[i]]
    source = client.name if client else translate.LOCAL_MODEL
    if not kept and not (client and client.settings.dry_run):
        raise InputError(
            f"None of the {len(rows):,} rewrites by {source} passed its check, so --augment {kind} "
            "has nothing to add. Try another --llm, or leave it out."
        )
    info = Augmented(kind=kind, written_by=source, asked=len(rows), rows=len(kept))
    return Rewrites(rows.take(kept), new.take(kept), info)


def _sample(train: Dataset, characters: int) -> Dataset:
    """The classes take turns, until the characters are used up."""
    turn = np.empty(len(train), int)
    for code, count in enumerate(train.counts):
        turn[train.y == code] = np.arange(count)
    rows = train.take(np.argsort(turn, kind="stable"))
    fitting = int(np.sum(np.cumsum(list(map(len, rows.examples))) <= characters))
    return rows.first(max(fitting, len(train.counts)))


def _translations(texts: Sequence[str], language: str, client: Client | None) -> list[str | None]:
    """Piece by piece. One that fails its check stays as it was, if most of the text passed."""
    parts = [[own.text for own in t.segments] if isinstance(t, Example) else [t] for t in texts]
    pieces = list(dict.fromkeys(piece for own in parts for part in own for piece in _pieces(part)))
    done = translate.translate(client, pieces, [language])[language] if pieces else []
    if client and any(done):
        done = translate.checked(pieces, [text or "" for text in done])
    known = {old: new for old, new in zip(pieces, done, strict=True) if new}

    def joined(part: str) -> str:
        return " ".join(known.get(piece, piece) for piece in _pieces(part))

    return [
        (text.edited(joined) if isinstance(text, Example) else joined(text))
        if sum(1 if piece in known else -1 for part in own for piece in _pieces(part)) > 0
        else None
        for text, own in zip(texts, parts, strict=True)
    ]


def _pieces(text: str) -> list[str]:
    sentences = [text] if len(text) <= PIECE_CHARACTERS else re.split(r"(?<=[.!?])\s+", text)
    return [piece for own in sentences for piece in textwrap.wrap(own, PIECE_CHARACTERS)]


def _counterfactuals(
    rows: Dataset, y: np.ndarray, description: str | None, client: Client | None
) -> list[str | None]:
    """Kept where the edit is small, and a second, blind reading gives the new label."""
    if not (client and description):
        raise InputError("--augment counterfactual needs both --llm and --description.")
    if any(isinstance(text, Example) for text in rows.examples):
        raise InputError("--augment counterfactual is for plain texts, not for pairs or chats.")
    classes, wanted = rows.target.classes, rows.target.spell(y)
    positive = classes[1] if len(classes) == 2 else None
    flips = list(zip(rows.examples, rows.labels, wanted, strict=True))
    request = partial(_request, description, positive)
    done = client.ask_in_batches(flips, TEXTS_A_CALL, request, lambda a: a.rewrites, "Rewriting")
    small = {i: new for i, new in enumerate(done) if new and is_small_edit(flips[i][0], new)}
    order = sorted(small, key=small.__getitem__)  # so that no label can be told from its place
    votes = vote(client, [small[i] for i in order], classes, description, positive)
    upheld = {i: small[i] for i, label in zip(order, votes, strict=True) if label == wanted[i]}
    return [upheld.get(i) for i in range(len(rows))]


def is_small_edit(old: str, new: str) -> bool:
    return LEAST_KEPT <= SequenceMatcher(None, tokens(old), tokens(new), autojunk=False).ratio() < 1


def _request(task: str, positive: str | None, flips: list[Flip]) -> Request[Rewritten]:
    room = 100 + sum(len(text) for text, _, _ in flips) // 2
    return prompts.build(
        "counterfactual",
        Rewritten,
        {"task": task, "positive": positive, "rows": flips},
        answer_tokens=room,
        max_tokens=4000 + 2 * room,
        check=lambda a: None if len(a.rewrites) == len(flips) else "did not answer for each text",
    )
