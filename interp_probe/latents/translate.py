"""Translations, from the best source at hand: a file, an LLM, or a small local model."""

from collections.abc import Sequence
from functools import partial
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
        return {language: _checked(texts, _locally(list(texts), language)) for language in known}
    batches = [texts[i : i + TEXTS_A_CALL] for i in range(0, len(texts), TEXTS_A_CALL)]
    jobs = [
        (language, group)
        for language in languages
        for batch in batches
        for group in client.split(batch, partial(_request, language))
    ]
    requests = [_request(language, group) for language, group in jobs]
    done: dict[str, list[str | None]] = {language: [] for language in languages}
    for (language, group), outcome in zip(jobs, client.ask(requests, "Translating"), strict=True):
        done[language] += outcome.answer.texts if outcome.answer else [None] * len(group)
    return done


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


def _checked(texts: Sequence[str], done: list[str]) -> list[str | None]:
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
    checkpoint = hub.locate(LOCAL_MODEL)

    def generate() -> list[str]:
        import transformers

        tokenizer = checkpoint.load(transformers.AutoTokenizer)
        model = checkpoint.load(transformers.AutoModelForSeq2SeqLM)
        asked = [f"translate English to {language}: {text}" for text in texts]
        batch = tokenizer(asked, padding=True, truncation=True, return_tensors="pt")
        with track(f"Translating into {language} with {LOCAL_MODEL}"), hub.quiet_transformers():
            most = 2 * batch["input_ids"].shape[1]
            output = model.generate(**batch, max_new_tokens=most, num_beams=1, do_sample=False)
        return list(tokenizer.batch_decode(output, skip_special_tokens=True))

    return remember("translation", (checkpoint.stamp, language, texts), generate)
