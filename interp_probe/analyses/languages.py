"""The paper's test across languages: one phrase, alone and in a sentence."""

from collections.abc import Sequence

from interp_probe.data import benchmark
from interp_probe.data.example import BREAK
from interp_probe.latents import translate
from interp_probe.llm.client import Client
from interp_probe.model.extractor import Extractor
from interp_probe.results.pruning import Wording
from interp_probe.shortcuts.cues import Cue

LANGUAGES = [
    *("Spanish", "French", "German", "Italian", "Portuguese", "Russian", "Chinese"),
    *("Japanese", "Korean", "Arabic", "Hindi", "Bengali", "Dutch", "Turkish"),
]
LEAD_IN_CHARACTERS = 80


def phrase_rows(own: list[dict[str, str]]) -> list[dict[str, str]]:
    """Those rows of a user's translations that are of the phrase, and not of whole texts."""
    return [row for row in own if row.get("language") and not row.get("text")]


def wordings(
    phrase: str, task: str, texts: Sequence[str], own: list[dict[str, str]], client: Client | None
) -> tuple[dict[str, Wording], str]:
    """The phrase by language, and who translated it.

    Where only the phrase is translated, it follows the English words that led up to it in `texts`.
    """
    lead = _lead_in(phrase, texts)
    table = benchmark.translations(task) if task in benchmark.catalog() else {}
    pairs: dict[str, Sequence[str | None]]
    if rows := phrase_rows(own):
        source = "your file"
        pairs = {
            row["language"].strip().title(): (row["translation"], row.get("sentence"))
            for row in rows
        }
    elif not client and table.get("English", "").casefold() == phrase.casefold():
        source = "the benchmark's table"
        # Its headwords take the phrase's own case here, but German nouns keep their capital.
        lower = {
            k: v.lower() if phrase.islower() and k != "German" else v for k, v in table.items()
        }
        pairs = {language: (text, None) for language, text in lower.items()}
    else:
        source = client.name if client else translate.LOCAL_MODEL
        languages = LANGUAGES if client else translate.LOCAL_LANGUAGES
        pairs = dict(translate.translate(client, [phrase, lead + phrase], languages))

    found = {"English": Wording(phrase=phrase, sentence=lead + phrase, start=len(lead))}
    for language, (alone, sentence) in pairs.items():
        if alone and sentence:
            place = sentence.lower().rfind(alone.lower())  # not found if inflected: read it all
            found[language] = Wording(phrase=alone, sentence=sentence, start=max(place, 0))
        elif alone:
            found[language] = Wording(phrase=alone, sentence=lead + alone, start=len(lead))
    return found, source


def activations(
    extractor: Extractor, latents: Sequence[int], found: dict[str, Wording]
) -> list[tuple[dict[str, float], dict[str, float]]]:
    """Each latent's peak on the phrase by language: alone, as in the paper, and in a sentence."""
    texts = [w.sentence for w in found.values()] + [w.phrase for w in found.values()]
    table = []
    for trace in extractor.traces(texts, latents):
        in_sentence, alone = {}, {}
        for row, (language, wording) in enumerate(found.items()):
            offsets, values = trace.tokens(row)
            in_sentence[language] = float(values[offsets[:, 1] > wording.start].max(initial=0))
            alone[language] = float(trace.peaks[len(found) + row])
        table.append((alone, in_sentence))
    return table


def _lead_in(phrase: str, texts: Sequence[str]) -> str:
    cue = Cue("phrase", phrase)
    for text in (side for whole in texts for side in whole.split(BREAK)):
        before = text[: max((start for start, _ in cue.spans(text)), default=0)]
        if len(before.split()) >= 3 and before.endswith(" "):
            long = len(before) > LEAD_IN_CHARACTERS
            return before[-LEAD_IN_CHARACTERS:].split(" ", 1)[-1] if long else before.lstrip()
    return "They were talking about the "
