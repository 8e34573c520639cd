"""Translations, from the best source at hand: a file, an LLM, or a small local model."""

import textwrap
from collections.abc import Sequence
from functools import lru_cache, partial
from typing import Any

import numpy as np

from interp_probe.data.columns import matches
from interp_probe.data.tables import read_table
from interp_probe.errors import InputError
from interp_probe.latents.likeness import embed
from interp_probe.llm import prompts
from interp_probe.llm.client import Client
from interp_probe.llm.messages import Answer, Request
from interp_probe.model import hub
from interp_probe.model.extractor import Extractor
from interp_probe.support.progress import track
from interp_probe.support.storage import remember
from interp_probe.support.words import WORD

LOCAL_MODEL = "google-t5/t5-small"
LOCAL_LANGUAGES = ("French", "German", "Romanian")
TEXTS_A_CALL = 16
LOCAL_BATCH = 64
RECOGNISED = 0.3  # of a translation's words, that are new and in the texts of that language
# A small model answers what it cannot translate with stock phrases from its training text.
CHECKER = (
    "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2",
    "blocks.11.hook_resid_post",
)
SAME_MEANING = 0.7  # the cosine of a text and its translation


class Translated(Answer):
    texts: list[str]


def translate(
    client: Client | None, texts: Sequence[str], languages: Sequence[str]
) -> dict[str, list[str | None]]:
    """By language, a translation of each text, or None where its call or its check failed.

    With no client, only the languages that the local model knows come back.
    """
    if client is None:
        known = [language for language in languages if language in LOCAL_LANGUAGES]
        return {language: checked(texts, _locally(list(texts), language)) for language in known}
    jobs = [
        (language, group)
        for language in languages
        for start in range(0, len(texts), TEXTS_A_CALL)
        for group in client.split(texts[start : start + TEXTS_A_CALL], partial(_request, language))
    ]
    requests = [_request(language, group) for language, group in jobs]
    done: dict[str, list[str | None]] = {language: [] for language in languages}
    for (language, group), outcome in zip(jobs, client.ask(requests, "Translating"), strict=True):
        done[language] += outcome.answer.texts if outcome.answer else [None] * len(group)
    return done


def language_named(name: str, client: Client | None, flag: str) -> str:
    """A language as `translate` takes it, or "paraphrase"."""
    language = "paraphrase" if name.strip().lower() == "paraphrase" else name.strip().title()
    if client is None and language not in LOCAL_LANGUAGES:
        own = ", or give --translations FILE" * (flag == "--language")
        raise InputError(
            f"Without an LLM, {flag} takes {', '.join(LOCAL_LANGUAGES)}. Add --llm{own}."
        )
    return language


def recognise(texts: Sequence[str], others: Sequence[str]) -> str | None:
    """The local language, if any, that turns some `texts` into the words of the `others`."""
    known = {word for text in others for word in WORD.findall(text.lower())}
    some = [textwrap.shorten(text, 120, placeholder="") for text in texts[:8]]
    old = set(WORD.findall(" ".join(some).lower()))

    def share(language: str) -> float:
        words = WORD.findall(" ".join(_locally(some, language)).lower())
        return sum(word in known for word in words if word not in old) / max(len(words), 1)

    return next((language for language in LOCAL_LANGUAGES if share(language) >= RECOGNISED), None)


def read_translations(source: Any) -> list[dict[str, str]]:
    """Rows with `translation`, and with `language` (for a phrase) or `text` (for whole rows)."""
    if source is None:
        return []
    table = read_table(source, lambda header: bool(matches(header, ["translation"])))
    columns = {
        name: found[0]
        for name in ("translation", "language", "text", "sentence")
        if (found := matches(table.columns, [name]))
    }
    if "translation" not in columns or not columns.keys() & {"language", "text"}:
        raise InputError(
            f"{table.name} needs the columns language and translation (for a phrase), or text and "
            f"translation (for whole rows). It has {table.columns}."
        )
    rows = [{name: str(row[i] or "") for name, i in columns.items()} for row in table.rows]
    return [row for row in rows if row["translation"].strip()]


def _request(language: str, texts: list[str]) -> Request[Translated]:
    room = 100 + 2 * sum(map(len, texts))  # some scripts take two tokens for each English letter
    return prompts.build(
        "translate",
        Translated,
        {"language": language, "texts": texts},
        answer_tokens=room,
        max_tokens=4000 + room,
        check=partial(_check, len(texts)),
    )


def _check(count: int, answer: Translated) -> str | None:
    fine = len(answer.texts) == count and all(text.strip() for text in answer.texts)
    return None if fine else "did not give one translation for each text"


def checked(texts: Sequence[str], done: Sequence[str]) -> list[str | None]:
    """None for each that has another meaning or length, or is a sentence left as it was."""
    old, new = np.split(embed(Extractor(*CHECKER), [*texts, *done]), 2)
    return [
        b
        if cosine >= SAME_MEANING and 0 < len(b) <= 2 * len(a) + 8 and not _is_copy(a, b)
        else None
        for a, b, cosine in zip(texts, done, np.vecdot(old, new), strict=True)
    ]


def _is_copy(text: str, translation: str) -> bool:
    old, new = (WORD.findall(own.casefold()) for own in (text, translation))
    return len(old) > 2 and old == new


def _locally(texts: list[str], language: str) -> list[str]:
    """Texts of like length go together. Each batch is kept, so that a killed run goes on."""
    checkpoint, order = hub.locate(LOCAL_MODEL), sorted(dict.fromkeys(texts), key=len)
    done: dict[str, str] = {}
    with track(f"Translating into {language} with {LOCAL_MODEL}", len(order)) as advance:
        for start in range(0, len(order), LOCAL_BATCH):
            some = order[start : start + LOCAL_BATCH]
            generate = partial(_generate, checkpoint, some, language)
            key = (checkpoint.stamp, language, some)
            done.update(zip(some, remember("translation", key, generate), strict=True))
            advance(len(some))
    return [done[text] for text in texts]


def _generate(checkpoint: hub.Checkpoint, texts: list[str], language: str) -> list[str]:
    tokenizer, model = _load(checkpoint)
    asked = [f"translate English to {language}: {text}" for text in texts]
    batch = tokenizer(asked, padding=True, truncation=True, return_tensors="pt")
    with hub.quiet_transformers():
        most = 3 * batch["input_ids"].shape[1] // 2 + 4
        output = model.generate(**batch, max_new_tokens=most, num_beams=1, do_sample=False)
    return list(tokenizer.batch_decode(output, skip_special_tokens=True))


@lru_cache(maxsize=1)
def _load(checkpoint: hub.Checkpoint) -> tuple[Any, Any]:
    import transformers

    return checkpoint.load(transformers.AutoTokenizer), checkpoint.load(
        transformers.AutoModelForSeq2SeqLM
    )
