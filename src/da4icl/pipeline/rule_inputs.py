"""Holds the rules and the plan to the same edges.

A rule says which outputs of other rules its jobs read, and in which role. The plan says which jobs have each role. If
only one of them knew a role, a job would get no input there, or its key would miss one. So that is an error.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

from da4icl.pipeline.plan.node import Node

Input = Callable[[Any], list[str]]  # from a job's wildcards to its files


@dataclass(frozen=True)
class ParentFiles:
    """An input of a rule: files of a job's parents."""

    files: Input
    role: str | None = None  # of those parents; None for all of them
    stage: str | None = None  # which writes the files

    def __call__(self, wildcards: Any) -> list[str]:
        return self.files(wildcards)


class Mismatch(Exception):
    """A rule and the plan disagree on what a job reads. It is a fault in the workflow, and never in a study."""


def check_inputs_agree(node: Node, rule_inputs: Iterable[object]) -> None:
    """Raises unless the job's rule reads its parents in just the roles that the plan gives them."""
    inputs = [entry for entry in rule_inputs if isinstance(entry, ParentFiles)]
    for entry in inputs:
        if entry.role is None:
            continue
        if entry.role not in node.parents:
            raise Mismatch(f"The rule {node.stage} reads '{entry.role}', and the plan gives its jobs no such parents.")
        for parent in node.parents[entry.role]:
            if parent.stage != entry.stage:
                raise Mismatch(
                    f"The rule {node.stage} reads '{entry.role}' from {entry.stage}, and the plan from {parent.stage}."
                )
    roles = {entry.role for entry in inputs}
    unread = sorted(node.parents.keys() - roles)
    if unread and None not in roles:
        raise Mismatch(f"The plan gives {node.stage} the parents '{unread[0]}', and its rule does not read them.")
