"""The names of methods, for a reader."""

import re
from collections.abc import Callable, Sequence

from da4icl.methods.abilities import Marked
from da4icl.methods.base import Method

_SWEPT = {
    "gamma": "γ = {}",
    "pairs": "{} pairs",
    "retrieval": "{} demos",
    "sub_retrieval": "{} sub-demos",
    "model": "on {}",
    "order": "{} order",
    "layer": "block {}",
}


def _swept_setting(key: str, value: str) -> str:
    words = _SWEPT.get(key, key.replace("_", " ") + " {}").format(value)
    return "1 pair" if words == "1 pairs" else words.replace("dcr ", "DCR ")


def _title(method: Method, name: str) -> str:
    """The name of one point of a sweep in words, or any other name as it is."""
    base, _, swept = name.removesuffix("]").rpartition("[")
    points = [point.partition("=") for point in re.split(r",(?=\w+=)", swept)]
    if not base or not all(key in type(method).model_fields and value for key, _, value in points):
        return name
    return ", ".join([base, *(_swept_setting(key, value) for key, _, value in points)])


class Titles:
    """Writes names for a reader: `icl-random[pairs=1]` becomes `icl-random, 1 pair`, and `spz` gets its mark.

    `public` first takes any paths out of a text.
    """

    def __init__(self, methods: Sequence[Method], public: Callable[[str], str] = str) -> None:
        self._public = public
        names = {public(method.name): method for method in methods}
        self._titles: dict[str, str] = {}
        endings = ["(published)"]  # a name before one of these is in the paper's own row, or is explained already
        for name, method in names.items():
            title = _title(method, name)
            if title not in names:
                self._titles[name] = title
            if isinstance(method, Marked) and method.mark:
                self._titles[name] = f"{self._titles.get(name, name)} ({method.mark})"
                endings += [f"({method.mark})", method.caveat]
        any_name = "|".join(map(re.escape, sorted(self._titles, key=len, reverse=True))) or "(?!)"
        any_ending = "|".join(map(re.escape, endings))
        # Not inside a longer name, and not before an ending.
        self._names = re.compile(rf"(?<![\w-])(?:{any_name})(?![\w\[-]|(?<!\]) (?:{any_ending}))")

    def __call__(self, text: str) -> str:
        """The text, with a title for each name of a method."""
        return self._names.sub(lambda match: self._titles[match.group()], self._public(text))
