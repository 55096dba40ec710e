"""What keeps paths, and the values of single people, out of the files that get passed on.

Those are report.html, summary.txt, methods.txt, tables/ and figures/. All that they leave out is in people.html.
"""

import os
import re
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import pandas as pd

from da4icl.evaluation.covariates import MISSING, OTHER, bands, categories
from da4icl.files import in_study
from da4icl.methods.base import External, Method
from da4icl.report.about_methods import own_model
from da4icl.report.run_record import RunRecord
from da4icl.user_code import is_reference

FEWEST = 5  # people whom a figure about age, education, MMSE or the like must describe


def common_categories(values: pd.Series, people: pd.Series, fewest: int = FEWEST) -> pd.Series:
    """The values, with `OTHER` for each that too few people share."""
    names = categories(values, people)
    is_rare = people.groupby(names).transform("nunique") < fewest
    return names.mask(is_rare & ~names.isin(["male", "female"]), OTHER)


def band_titles(values: pd.Series, people: pd.Series) -> dict[str, str]:
    """A title for each of the `bands` that has enough people, in their order.

    The ends of a band of numbers are single people's values, so its title is its mean.
    """
    titles = {}
    for band, in_band in values.groupby(bands(values, people), observed=True):
        if people[in_band.index].nunique() < FEWEST:
            continue
        is_range = band != MISSING and pd.api.types.is_numeric_dtype(values) and in_band.nunique() > 1
        titles[band] = f"mean {in_band.mean():z.1f}" if is_range else band
    return titles


def _texts_in(value: Any) -> Iterator[str]:
    """All the strings among nested settings."""
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for inner in value.values() if isinstance(value, dict) else value:
            yield from _texts_in(inner)


def _is_path(text: str) -> bool:
    """Whether a setting names a file or a folder. A plain word, such as `labels`, is taken for a word."""
    return not text.isalnum() and any(map(str.isalnum, text)) and os.path.exists(in_study(text))  # noqa: PTH110


def _replaced(text: str, replacements: Mapping[str, str]) -> str:
    """The text with each of these replaced, unless it stands inside a longer name."""
    any_of = "|".join(map(re.escape, sorted(replacements, key=len, reverse=True))) or "(?!)"
    return re.sub(rf"(?<![\w-])(?:{any_of})(?![\w-])", lambda match: replacements[match.group()], text)


class Paths:
    """Hides the paths that a config names. `stand_ins` has what is written in place of each.

    A model's folder becomes "local model 1", `mine.py:Nearest` becomes "Nearest", and any other file "file 1".
    """

    def __init__(self, methods: Iterable[Method], run: RunRecord) -> None:
        every = list(dict.fromkeys(each for method in methods for each in (method, *method.parts)))
        pins = [*run["models"], *run["encoders"].values(), *run["recognisers"].values()]
        folders = dict.fromkeys(pin["name"] for pin in pins if pin["is_folder"])
        texts = dict.fromkeys(text for method in every for text in _texts_in(method.model_dump(mode="json")))
        files = [text for text in texts if text not in folders and _is_path(text)]
        files += [method.path for method in every if isinstance(method, External)]
        self._references = self._object_names(filter(is_reference, texts), {method.name for method in every})
        self.stand_ins = {name: f"local model {number}" for number, name in enumerate(folders, 1)}
        self.stand_ins |= {name: f"file {number}" for number, name in enumerate(dict.fromkeys(files), 1)}
        self.stand_ins |= self._references
        names = {method.name: self._name(method) for method in every}
        self._names = {name: public for name, public in names.items() if public != name}

    @staticmethod
    def _object_names(references: Iterable[str], taken: set[str]) -> dict[str, str]:
        """For each reference, the name of its class or function, with a number if that name is taken."""
        names: dict[str, str] = {}
        for reference in references:
            name = reference.rpartition(":")[2]
            names[reference] = f"{name} {len(names) + 1}" if name in taken or name in names.values() else name
        return names

    def _name(self, method: Method) -> str:
        """A method's name, in which a sweep may have put a file or a model's folder."""
        name = method.name
        if model := own_model(method):
            public = model.model_copy(update={"name": self.of_model(model.name)})
            name = _replaced(name, {f"model={model.short_name}": f"model={public.short_name}"})
        return self.within(method, name)

    def of_model(self, name: str) -> str:
        """A model's name on the hub, or what stands for its folder."""
        return self.stand_ins.get(name, name)

    def within(self, method: Method, text: str) -> str:
        """A text about one method, without the paths that its settings hold."""
        own = {text for part in method.parts for text in _texts_in(part.model_dump(mode="json"))}
        # No description names its language model, whose folder may be called `model`.
        own -= {model.name for model in map(own_model, method.parts) if model}
        return _replaced(text, {path: public for path, public in self.stand_ins.items() if path in own})

    def __call__(self, text: str) -> str:
        """Any text, without paths in the names of methods."""
        return _replaced(text, self._references | self._names)
