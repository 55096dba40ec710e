"""A method of the run that `results/` shows, for the commands that reuse its artifacts."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from da4icl.errors import StudyError, suggest
from da4icl.study.node import Artifact, Node
from da4icl.study.publish import last_run


class Finished(NamedTuple):
    run: dict[str, Any]
    name: str
    nodes: list[Node]  # its score shards, or what combines them; the whole support set's come before the folds'


def finished(name: str | None, preferred: Sequence[str]) -> Finished:
    """With no name, the first of `preferred` that the run has, or else its first method."""
    run = last_run()
    name = name or next(each for each in (*preferred, *run["scores"]) if each in run["scores"])
    if name not in run["scores"]:
        raise StudyError(f"The last run had no method '{name}'. {suggest(name, run['scores'])}")
    return Finished(run, name, [Node.of(Artifact(*final)) for final in run["scores"][name]])
