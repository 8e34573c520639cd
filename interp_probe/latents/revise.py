"""The agent's work on descriptions. Its tools read activations and nothing else."""

from collections.abc import Callable, Sequence
from typing import Annotated, Any

import numpy as np
import regex
from pydantic import Field

from interp_probe.latents.evidence import Evidence
from interp_probe.latents.llm_interpreter import (
    MOST_DESCRIPTION_CHARACTERS,
    LLMInterpreter,
    shown,
    with_strengths,
)
from interp_probe.latents.score import Description, Question
from interp_probe.latents.windows import window
from interp_probe.llm import agent, prompts
from interp_probe.llm.messages import Answer
from interp_probe.results.latents import Revision, Validation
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


def revise(
    interpreter: LLMInterpreter,
    latents: Sequence[Evidence],
    descriptions: Sequence[Description],
) -> list[tuple[Description, Revision | None]]:
    """Each description, replaced if the agent's scores better on validation examples."""
    quizzes = {i: e.quiz("validation") for i, e in enumerate(latents) if descriptions[i].text}
    experiments = {i: _experiment(latents[i], descriptions[i]) for i in quizzes if quizzes[i]}
    agent.run(interpreter.client, list(experiments.values()))

    questions = {}
    for i, experiment in experiments.items():
        text, quiz = experiment.submitted, quizzes[i]
        if (
            quiz
            and text
            and text != descriptions[i].text
            and len(text) <= MOST_DESCRIPTION_CHARACTERS
        ):
            questions[i, "before"] = Question("detect", descriptions[i], quiz)
            questions[i, "after"] = Question("detect", Description(text), quiz)
    scores = {}
    answers = interpreter.answer(list(questions.values()))
    for (key, question), said in zip(questions.items(), answers, strict=True):
        if marks := question.mark(said):
            scores[key] = float(np.mean([mark.value for mark in marks.values()]))

    results: list[tuple[Description, Revision | None]] = [(d, None) for d in descriptions]
    for i, experiment in experiments.items():
        before, after = scores.get((i, "before")), scores.get((i, "after"))
        kept = before is not None and after is not None and after > before
        story = Revision(
            first=descriptions[i].text,
            revision=experiment.submitted,
            validation=Validation(before=before, after=after),
            kept=kept,
            transcript=experiment.transcript,
        )
        results[i] = (Description(experiment.submitted) if kept else descriptions[i], story)
    return results


def _experiment(evidence: Evidence, description: Description) -> agent.Experiment:
    first = shown(evidence)[::2]
    unseen = [example for example in evidence.firing if example not in first]
    unseen = unseen[::7] + [example for i, example in enumerate(unseen) if i % 7]

    def read(texts: list[str]) -> list[dict[str, Any]]:
        trace = evidence.tracer(texts)
        examples = [window(trace, row, whole=True) for row in range(len(texts))]
        return [
            {
                "text": example.marked,
                "firing": [
                    [example.text[start:end], round(10 * value / evidence.peak, 1)]
                    for start, end, value in example.marks
                ],
            }
            for example in examples
        ]

    def edit(call: EditText) -> Any:
        pattern = regex.compile(whole(call.old), regex.IGNORECASE)
        if not pattern.search(call.text):
            return "The text does not contain that word or phrase."
        before, after = read([call.text, swap(call.text, pattern, call.new)])
        return {"before": before, "after": after}

    def more(call: MoreExamples) -> Any:
        some, unseen[: call.count] = unseen[: call.count], []
        return with_strengths(some, evidence.peak) or "There are no more."

    values = {
        "rounds": agent.ROUNDS,
        "description": description.text,
        "firing": with_strengths(first, evidence.peak),
    }
    tools: dict[type[Answer], Callable[[Any], Any]] = {
        ReadActivations: lambda call: read(call.texts),
        EditText: edit,
        MoreExamples: more,
    }
    return agent.Experiment(prompts.build("agent", None, values), tools)
