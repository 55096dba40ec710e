"""How long a study's prompts can get, before any demo is chosen."""

from collections.abc import Iterable, Iterator
from typing import Protocol, runtime_checkable

from da4icl.methods.base import Method
from da4icl.methods.prompting.index import Index
from da4icl.methods.task import Task
from da4icl.prompt import Prompter


@runtime_checkable
class HasOwnPrompts(Protocol):
    """A method that gives the model something other than demos and a query."""

    def longest_prompt(self, task: Task, prompter: Prompter) -> int:
        """The tokens of the longest prompt that the method builds."""


def _longest_with_demos(task: Task, prompter: Prompter, index: Index) -> int:
    """The tokens of the longest demos that an index could choose, with the longest transcript after them."""
    demos = [demo for demo in task.support if demo.label]
    if not demos:
        return 0
    if index.own_file:  # a user's function need not take as many of each class
        sizes = sorted(map(prompter.demo_size, demos), reverse=True)[: index.pairs * len(task.labels)]
    else:
        sizes = []
        for label in task.labels:
            of_class = (prompter.demo_size(demo) for demo in demos if demo.label == label)
            sizes += sorted(of_class, reverse=True)[: index.pairs]
    for_being_first = max(prompter.demo_size(demo, first=True) - prompter.demo_size(demo) for demo in demos)
    # Sub-demos come before a support transcript. Held-out scores and pseudo-queries put one after main demos too.
    is_sub = index.role == "sub"
    may_stand_last = task.support if is_sub else task.everyone
    with_one_demo = max(prompter.size(demos[:1], last, as_demo=is_sub) for last in may_stand_last)
    around_the_demos = with_one_demo - prompter.demo_size(demos[0], first=True)
    return around_the_demos + sum(sizes) + for_being_first


def _bounds(task: Task, prompter: Prompter, parts: Iterable[Method]) -> Iterator[int]:
    """The most tokens of each kind of prompt that the methods build."""
    zero_shot = max(prompter.size([], transcript) for transcript in task.everyone)
    with_demos: dict[Index, int] = {}  # the methods of a sweep share their indexes
    for part in parts:
        room = prompter.room_after(part.needs.generates)
        yield zero_shot + room
        for index in part.needs.indexes:
            if index not in with_demos:
                with_demos[index] = _longest_with_demos(task, prompter, index)
            yield with_demos[index] + (room if index.role == "main" else 0)
        if isinstance(part, HasOwnPrompts):
            yield part.longest_prompt(task, prompter)


def longest_prompt(task: Task, prompter: Prompter, parts: Iterable[Method]) -> int:
    """The most tokens that these methods put through their model in one prompt, with its answer."""
    return max(_bounds(task, prompter, parts), default=0)
