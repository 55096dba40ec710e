"""All that the report asks about a method, answered from its class and its settings."""

import re
from collections.abc import Callable, Collection, Hashable, Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from da4icl.config.study import Settings
from da4icl.methods.anchored import Anchored, chooses_gamma
from da4icl.methods.base import External, Method
from da4icl.methods.baselines import Baseline, Covariates
from da4icl.methods.bert import Bert, Spz
from da4icl.methods.blend import Blend
from da4icl.methods.demos import retriever
from da4icl.methods.ensemble import Ensemble
from da4icl.methods.imported import Imported
from da4icl.methods.in_context import InContext, fits_readout
from da4icl.methods.registry import caveats_of
from da4icl.methods.task_vector import STRENGTHS, TaskVector
from da4icl.report.wording import column_title, listed
from da4icl.settings import ModelSettings
from da4icl.settings.defaults import FEW_WORDS, LENGTH, TIMING
from da4icl.settings.types import MEAN
from da4icl.user_code import is_reference


def own_model(method: Method) -> ModelSettings | None:
    model = getattr(method, "model", None)
    return model if isinstance(model, ModelSettings) else None


def imported_file(method: Method) -> str | None:
    return method.path if isinstance(method, Imported) else None


def is_external(method: Method) -> bool:
    """Whether the method, or a part of it, was fitted elsewhere."""
    return any(isinstance(part, External) for part in method.parts)


def covariates_of(method: Method) -> Sequence[str]:
    """The covariates that the method reads, if it reads nothing else."""
    return method.covariates if isinstance(method, Covariates) else ()


def is_blend(method: Method) -> bool:
    return isinstance(method, Blend)


def _shows_demos(method: Method) -> bool:
    """Whether its prompts have demos, or a pseudo-query."""
    return isinstance(method, TaskVector) or (isinstance(method, InContext) and method.n_pairs > 0)


def random_demos_for(method: Method) -> str | None:
    """The setting `draw`, if the method has random demos or a pseudo-query."""
    if isinstance(method, TaskVector) or (
        isinstance(method, InContext) and method.retrieval == "random" and method.pairs
    ):
        return method.draw
    return None


def gamma_schedule(method: Method, depth: int) -> tuple[float, ...]:
    """γ at each layer. It is empty unless the method anchors with a fixed γ."""
    return method.gamma_by_layer(depth) if isinstance(method, Anchored) and not chooses_gamma(method) else ()


def any_shows_demos(methods: Iterable[Method]) -> bool:
    return any(map(_shows_demos, methods))


def by_random_demos(methods: Iterable[Method]) -> dict[str, list[str]]:
    """The names of the methods that have random demos or a pseudo-query, by their setting `draw`."""
    names: dict[str, list[str]] = {}
    for draw, name in dict.fromkeys((random_demos_for(method), method.name) for method in methods):
        if draw:
            names.setdefault(draw, []).append(name)
    return names


def uses_inner_folds(methods: Iterable[Method]) -> bool:
    """Whether any holds out part of the support set: to calibrate, blend, fit a readout, or choose a setting."""
    return any(
        method.calibrate
        or isinstance(method, Blend | Bert)  # an encoder chooses its epoch
        or fits_readout(method)
        or "auto" in (getattr(method, "gamma", None), getattr(method, "layer", None))
        for method in methods
    )


def settings_except(method: Method, *keys: str) -> str:
    """A text that is equal for methods that differ only in their name and these settings."""
    return method.model_dump_json(exclude={"name", *keys})


def _basis(method: Method, part: InContext) -> str | None:
    """What the part's answers rest on. A blend takes a plain prompt's margin, and no answer."""
    if not type(part).score.__module__.startswith("da4icl."):  # a user's own `score` decides that
        return None
    if fits_readout(part):
        return "states"
    if isinstance(part, Ensemble):
        return "calibrated votes" if method.calibrate and not is_blend(method) else "votes"
    if is_blend(method):
        return None
    return "calibrated logits" if method.calibrate else "answer"


def ways_of_answering(methods: Iterable[Method]) -> list[tuple[list[str], InContext, str]]:
    """For each way in which prompts give answers: the names of those that take it, one of them, and its basis."""
    ways: dict[Hashable, tuple[list[str], InContext, str]] = {}
    for method in methods:
        for part in method.parts:
            if isinstance(part, InContext) and (basis := _basis(method, part)):
                sampling = None if basis in ("states", "calibrated logits") else (part.decode, part.temperature)
                names, _, _ = ways.setdefault((basis, sampling), ([], part, basis))
                names.append(f"{part.name} in {method.name}" if is_blend(method) else method.name)
    return list(ways.values())


# The paper's rows and controls

DA4ICL = "da4icl/dcr/dcr"


def _paper_row(method: Method) -> str | None:
    """The row that a method would fill in the paper's tables, as published.csv names it."""
    match method:
        case Anchored(vectors="own", pairs=4, anchoring="project"):
            return f"da4icl/{method.retrieval}/{method.sub_retrieval}"
        case Anchored(vectors="own", pairs=4, anchoring="add" | "replace", retrieval="dcr", sub_retrieval="dcr"):
            return f"da4icl/{method.anchoring}"
        case TaskVector() if (method.layer, method.strength) != ("last", STRENGTHS[method.use]):
            return None
        case Anchored() | Baseline():
            return None
        case InContext():
            family = "icl" if type(method) is InContext else method.use
            return f"{family}/{method.retrieval if method.n_pairs else 'random'}/{method.n_pairs}"
        case Imported():
            return method.name.casefold()
    return method.use


def _has_study_defaults(method: Method, settings: Settings) -> bool:
    keys = ["calibrate", "min_sensitivity"]
    if isinstance(method, InContext):
        keys += ["order", "temperature", "decode"]
    if isinstance(method, Anchored):
        keys += ["gamma", "blocks", "mu", "sub_exclude"]
    if random_demos_for(method):
        keys.append("draw")
    on_study_model = own_model(method) in (None, settings.model)
    return on_study_model and all(getattr(method, key) == getattr(settings, key) for key in keys)


def paper_rows(settings: Settings) -> dict[str, str]:
    """For each row, such as icl/semantic/2, the name of the first built-in method that fills it at the defaults."""
    names: dict[str, str] = {}
    for method in settings.methods:
        if is_reference(method.use) or fits_readout(method) or not _has_study_defaults(method, settings):
            continue
        if row := _paper_row(method):
            names.setdefault(row, method.name)
    return names


class Controls(NamedTuple):
    """The names of an anchored method and of its controls."""

    anchored: str
    plain: str  # the same prompts, with no edit
    without_vectors: str  # the same edit, without each demo's own vector


def _prompts(method: InContext) -> Hashable:
    """What is equal for methods that have the same prompts, and read them alike."""
    order = "listed" if method.order == "far_first" and method.retrieval != "dcr" else method.order
    is_drawn = retriever(method.retrieval).is_drawn or order == "shuffled"
    return method.retrieval, method.n_pairs, order, is_drawn and method.seeds, random_demos_for(method), method.readout


def _edit(method: Anchored) -> str:
    """What is equal for methods that edit alike, but for their vectors."""
    return settings_except(method, "vectors", "model", "seeds", "calibrate", "temperature", "decode")


def controls(candidates: Collection[Method], settings: Settings) -> Iterator[Controls]:
    """Each anchored method that has both its controls among the candidates."""
    fixed = [method for method in candidates if isinstance(method, InContext) and not chooses_gamma(method)]
    editing = [method for method in fixed if isinstance(method, Anchored) and np.any(method.gamma)]
    unedited = [method for method in fixed if type(method) is InContext or isinstance(method, Anchored)]
    unedited = [method for method in unedited if method not in editing]
    for method in editing:
        model = own_model(method) or settings.model
        on_model = [other.name for other in fixed if (own_model(other) or settings.model) == model]
        plain = [other.name for other in unedited if other.name in on_model and _prompts(other) == _prompts(method)]
        alike = [other for other in editing if other.name in on_model and _edit(other) == _edit(method)]
        without = [other.name for vectors in ("none", "shuffled") for other in alike if other.vectors == vectors]
        if method.vectors == "own" and plain and without:
            yield Controls(method.name, plain[0], without[0])


# Names for a reader

_WITH_EXAMPLES = "a language model shown {} labelled examples"
# For a reader who knows no machine learning, by the name of a built-in method or of a baseline.
GLOSSES = {
    "tfidf": "word counts, weighted by their rarity (TF-IDF)",
    "probe": "a score from a language model's text analysis",
    "exported": "a fixed model from another study",
    "imported": "predictions that another system made",
    "measures": "a regression on named measures of speech",
    "da4icl": "a language model steered by labelled examples",
    "icl-zero": "a language model asked with no examples",
    "icl-random": _WITH_EXAMPLES.format("random"),
    "icl-semantic": _WITH_EXAMPLES.format("the most similar"),
    "icl-dcr": _WITH_EXAMPLES.format("like and unlike"),
    "icl-prototype": _WITH_EXAMPLES.format("the most typical"),
    "delta-knn": _WITH_EXAMPLES.format("the most helpful"),
    "icl-ensemble": "a vote of several prompts with examples",
    "tv-add": "a language model with the examples' hidden state added",
    "tv-replace": "a language model with the examples' hidden state put in",
    "bert-cls": "a text encoder trained on labelled texts",
    "bert-pool": "a text encoder trained on labelled texts",
    "spz": "a text encoder trained with added noise",
    "lora-cls": "a language model trained on labelled texts",
    "lora-gen": "a language model trained on labelled texts",
    FEW_WORDS: "only the five most telling words",
    TIMING: "only the times of speech and silence",
    LENGTH: "only the number of words",
    MEAN: "always guesses the mean",
}
_SWEPT = {
    "gamma": "γ = {}",
    "pairs": "{} pairs",
    "retrieval": "{} demos",
    "sub_retrieval": "{} sub-demos",
    "model": "on {}",
    "order": "{} order",
    "layer": "layer {}",
}


def gloss(method: Method, public: Callable[[str], str]) -> str | None:
    """A few words on what a method is, if it is of a known kind. `public` takes any paths out of a name."""
    if is_reference(method.use):
        return None
    if [part.use for part in method.parts] == ["probe", "tfidf"]:
        return "a blend of word counts and a language model"
    if is_blend(method):
        return f"a blend of {listed(public(part.name) for part in method.parts)}"
    if covariates := covariates_of(method):
        return f"only {listed(map(column_title, covariates))}"
    if fits_readout(method):
        return f"a regression on the hidden states of {public(method.use)}'s prompt"
    if _shows_demos(method) and any(is_reference(getattr(method, key, "")) for key in ("retrieval", "sub_retrieval")):
        return "a language model shown labelled examples of your own choice"
    if (people := getattr(method, "min_people", 1)) > 1:
        return f"TF-IDF of the words that at least {people} people said"
    if type(method) is InContext:  # whichever of these it began as, its settings decide what it is
        return GLOSSES[f"icl-{method.retrieval}" if method.n_pairs else "icl-zero"]
    return GLOSSES.get(method.use)


def _sweep_title(method: Method, name: str) -> str:
    """The name of one point of a sweep in words, or any other name as it is."""
    base, _, swept = name.removesuffix("]").rpartition("[")
    points = [point.partition("=") for point in re.split(r",(?=\w+=)", swept)]
    if not base or not all(key in type(method).model_fields and value for key, _, value in points):
        return name
    phrases = [_SWEPT.get(key, key.replace("_", " ") + " {}").format(value) for key, _, value in points]
    return ", ".join([base, *("1 pair" if text == "1 pairs" else text.replace("dcr ", "DCR ") for text in phrases)])


def _mark(method: Method) -> str:
    """What stands after the name of a method that could be taken for a published one."""
    if isinstance(method, Spz):
        return "(reconstruction)"
    return "(our readout)" if fits_readout(method) else ""


class Titles:
    """Writes names for a reader: `icl-random[pairs=1]` becomes `icl-random, 1 pair`, and `spz` gets its mark.

    `public` first takes any paths out of a text.
    """

    def __init__(self, methods: Sequence[Method], public: Callable[[str], str] = str) -> None:
        self._public = public
        names = {public(method.name): method for method in methods}
        self._titles = {} if "mmse" in names else {"mmse": column_title("mmse")}  # the usual comparator
        endings = ["(published)"]  # a name before one of these is in the paper's own row, or is explained already
        for name, method in names.items():
            title = _sweep_title(method, name)
            if title not in names:
                self._titles[name] = title
            if mark := _mark(method):
                self._titles[name] = f"{self._titles.get(name, name)} {mark}"
                endings += [mark, *(caveat.removeprefix(f"{method.name} ") for caveat in caveats_of(method))]
        any_name = "|".join(map(re.escape, sorted(self._titles, key=len, reverse=True))) or "(?!)"
        any_ending = "|".join(map(re.escape, endings))
        # Not inside a longer name, and not before an ending.
        self._names = re.compile(rf"(?<![\w-])(?:{any_name})(?![\w\[-]|(?<!\]) (?:{any_ending}))")

    def __call__(self, text: str) -> str:
        """The text, with a title for each name of a method."""
        return self._names.sub(lambda match: self._titles[match.group()], self._public(text))
