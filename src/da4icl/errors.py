"""Errors that a user can fix, and the wording that they share."""

from collections import Counter
from collections.abc import Iterable
from difflib import get_close_matches


class StudyError(Exception):
    """Bad input that a user can fix. Its message names the place, the cause and the way out.

    >>> import da4icl
    >>> try:
    ...     da4icl.load("no-such-study")
    ... except da4icl.StudyError as error:
    ...     print("Run the study first" in str(error))
    True
    """


def suggest(name: object, valid: Iterable[str]) -> str:
    """A sentence that offers the nearest valid name, or all of them where none is near."""
    names = list(valid)
    near = get_close_matches(str(name), names, n=1, cutoff=0.5)
    return f"Did you mean '{near[0]}'?" if near else f"Choose from: {', '.join(names)}."


def some(items: Iterable[object], most: int = 5) -> str:
    """The first few items and a count of the rest, short enough for a message."""
    names = [str(item) for item in items]
    rest = f" and {len(names) - most} more" if len(names) > most else ""
    return ", ".join(names[:most]) + rest


def repeated(names: Iterable[str]) -> list[str]:
    """The names that come more than once."""
    return [name for name, count in Counter(names).items() if count > 1]
