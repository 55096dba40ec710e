"""How far half precision moves a margin when the same prompt is computed in another way."""

from dataclasses import replace
from pathlib import Path

from da4icl.methods.prompting.questions import Question, margin_pass
from da4icl.pipeline.storage.artifacts import Facts, StrPath
from da4icl.pipeline.storage.job_inputs import JobInputs

PROMPTS, DEMOS = 8, 8


def noise(data: JobInputs, record: StrPath) -> Facts:
    """Support transcripts stand in for queries, so that a new query costs no new measurement."""
    task = data.task()
    model, passes = task.model, []
    for query in task.support[-PROMPTS:]:
        demos = [transcript for transcript in task.support if transcript is not query][:DEMOS]
        while demos and model.prompter.misfit(demos, query):
            demos.pop()
        passes.append(margin_pass(model, Question(query, 0, model.prompter.build(demos, query).tokens)))
    values = model.engine.run([*passes, *(replace(run, alone=True) for run in passes)])
    margins = [logits[0] - logits[1:-1] for (logits,) in values]  # the last value is the label mass
    pairs = zip(margins[: len(passes)], margins[len(passes) :], strict=True)
    largest = max((float(abs(reused - alone).max()) for reused, alone in pairs), default=0.0)
    return data.spent(Path(record).parent) | {"noise": largest, "prompts": len(passes)}
