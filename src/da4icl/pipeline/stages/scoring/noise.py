"""How far half precision moves a margin when the same prompt is computed in another way."""

from dataclasses import replace
from pathlib import Path

from da4icl.engine.passes import Pass
from da4icl.methods.prompting.questions import Question, margin_pass
from da4icl.methods.task import Task
from da4icl.pipeline.storage.artifacts import StrPath
from da4icl.pipeline.storage.facts import Facts
from da4icl.pipeline.storage.job_inputs import JobInputs
from da4icl.retrieval import Transcript

PROMPTS = 8  # each runs twice, and the second time shares nothing with the others
DEMOS = 8


def _pass_for(task: Task, query: Transcript) -> Pass:
    """The pass for a query's margin, after as many of the first support transcripts as fit."""
    prompter = task.model.prompter
    demos = [transcript for transcript in task.support if transcript is not query][:DEMOS]
    while demos and prompter.misfit(demos, query):
        demos.pop()
    return margin_pass(task.model, Question(query, 0, prompter.build(demos, query).tokens))


def noise(inputs: JobInputs, record_file: StrPath) -> Facts:
    """Measures it with support transcripts in place of queries, so that a new query costs no new measurement."""
    task = inputs.task()
    sharing = [_pass_for(task, query) for query in task.support[-PROMPTS:]]
    alone = [replace(pass_, alone=True) for pass_ in sharing]
    values = task.model.engine.run([*sharing, *alone])
    margins = [logits[0] - logits[1:-1] for (logits,) in values]  # the last value is the label mass
    pairs = zip(margins[: len(sharing)], margins[len(sharing) :], strict=True)
    largest = max((float(abs(first - second).max()) for first, second in pairs), default=0.0)
    return inputs.spent(Path(record_file).parent) | {"noise": largest, "prompts": len(sharing)}
