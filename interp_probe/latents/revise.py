"""Has an agent test a description, and keeps its revision if that scores better."""

from collections.abc import Sequence

import numpy as np

from interp_probe.latents.evidence import Evidence
from interp_probe.latents.llm_interpreter import (
    MOST_DESCRIPTION_CHARACTERS,
    LLMInterpreter,
)
from interp_probe.latents.score import Description, Question
from interp_probe.latents.tools import LatentTools
from interp_probe.llm import agent, prompts
from interp_probe.results.latents import Revision, Validation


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
    own = LatentTools(evidence)
    values = {"rounds": agent.ROUNDS, "description": description.text, "firing": own.first}
    return agent.Experiment(prompts.build("agent", None, values), own.tools)
