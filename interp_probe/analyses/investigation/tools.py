"""The investigator's tools as a model sees them: each one's name, description and arguments."""

from typing import Annotated, Literal

from pydantic import Field

from interp_probe.latents.tools import Sentence
from interp_probe.llm.messages import Answer
from interp_probe.results.investigation import Fault

Count = Annotated[int, Field(ge=1, le=16)]
Id = Annotated[int, Field(ge=0)]


class Overview(Answer):
    """The task, the classifier, its errors, and the leads that a search has found."""


class ReadRows(Answer):
    """Read rows: the surest errors, near misses, any, or shifted ones. `skip` pages on. A
    probe's answer on a row is from a fit that left the row out."""

    which: Literal["errors", "near_misses", "any", "shifted"]
    concept: str | None = None
    label: str | None = None
    count: Count = 8
    skip: Id = 0


class SearchTexts(Answer):
    """Find the rows nearest in meaning to a query."""

    query: Sentence
    count: Count = 8


class Weights(Answer):
    """The latents that weigh most in the classifier, or that contribute most to one row."""

    row: Id | None = None


class LatentCard(Answer):
    """What a latent fires on, with examples, and its strength on any texts of yours."""

    latent: Id
    texts: Annotated[list[Sentence], Field(max_length=6)] = []


class SearchLatents(Answer):
    """Find the latents that a word or a phrase sets off."""

    query: Sentence


class ScoreTexts(Answer):
    """Run the classifier on your own texts, such as a row before and after an edit."""

    texts: Annotated[
        list[Annotated[str, Field(max_length=2000)]], Field(min_length=1, max_length=12)
    ]


class DefineConcept(Answer):
    """Name some rows, and cross them with labels and errors. A row must meet every part given:
    any of the `words` (or phrases, or marks), a `topic` in plain words, any of the `latents`, a
    length in characters, or a `value` of the slice column."""

    words: Annotated[list[Sentence], Field(max_length=40)] = []
    topic: Sentence | None = None
    latents: Annotated[list[Id], Field(max_length=8)] = []
    shortest: Id | None = None
    longest: Id | None = None
    value: str | None = None


class TryRepair(Answer):
    """Fit a probe on the rows that you can see, before and after a repair, and count its errors
    by cross-validation. It is a smaller probe, so its counts differ from the overview's."""

    concept: str
    repair: Literal["balance", "remove_words", "drop_rows"]


class RecordFinding(Answer):
    """Record a fault, to be tested on rows that you have not seen. Give no figures in `claim`."""

    kind: Fault
    claim: Sentence
    concept: str | None = None
    label: str | None = None


TOOLS: tuple[type[Answer], ...] = (
    *(Overview, ReadRows, SearchTexts, Weights, LatentCard, SearchLatents),
    *(ScoreTexts, DefineConcept, TryRepair, RecordFinding),
)
