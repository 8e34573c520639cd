"""An agent's tools for studying one latent. They read activations and nothing else."""

from collections.abc import Callable, Sequence
from typing import Annotated, Any

import regex
from pydantic import Field

from interp_probe.latents.evidence import Evidence
from interp_probe.latents.llm_interpreter import shown, with_strengths
from interp_probe.latents.windows import window
from interp_probe.llm.messages import Answer
from interp_probe.support.words import swap, whole

Sentence = Annotated[str, Field(min_length=1, max_length=400)]


class ReadActivations(Answer):
    """Run the model on your own texts, and see the latent's strength on each token."""

    texts: Annotated[list[Sentence], Field(min_length=1, max_length=12)]


class EditText(Answer):
    """Swap a word or phrase in a text for another, or for "" to delete it, and compare."""

    text: Sentence
    old: Sentence
    new: Annotated[str, Field(max_length=400)]


class MoreExamples(Answer):
    """See real examples, not shown before, where the latent fires."""

    count: Annotated[int, Field(ge=1, le=12)]


class LatentTools:
    def __init__(self, evidence: Evidence):
        self.evidence, first = evidence, shown(evidence)[::2]
        self.first = with_strengths(first, evidence.peak)  # the examples to start from
        unseen = [example for example in evidence.firing if example not in first]
        self._unseen = unseen[::7] + [example for i, example in enumerate(unseen) if i % 7]

    @property
    def tools(self) -> dict[type[Answer], Callable[[Any], Any]]:
        return {
            ReadActivations: lambda call: self.read(call.texts),
            EditText: self.edit,
            MoreExamples: self.more,
        }

    def read(self, texts: Sequence[str]) -> list[dict[str, Any]]:
        trace, peak = self.evidence.tracer(texts), self.evidence.peak
        examples = [window(trace, row, whole=True) for row in range(len(texts))]
        return [
            {
                "text": example.marked,
                "firing": [
                    [example.text[start:end], round(10 * value / peak, 1)]
                    for start, end, value in example.marks
                ],
            }
            for example in examples
        ]

    def edit(self, call: EditText) -> Any:
        pattern = regex.compile(whole(call.old), regex.IGNORECASE)
        if not pattern.search(call.text):
            return "The text does not contain that word or phrase."
        before, after = self.read([call.text, swap(call.text, pattern, call.new)])
        return {"before": before, "after": after}

    def more(self, call: MoreExamples) -> Any:
        some, self._unseen = self._unseen[: call.count], self._unseen[call.count :]
        return with_strengths(some, self.evidence.peak) or "There are no more."
