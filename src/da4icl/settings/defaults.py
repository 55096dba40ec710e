"""The settings that stand at the top of the config, as defaults for every method that takes them."""

import math
import re
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field

from da4icl.errors import suggest
from da4icl.settings.types import MOST, Count, Number, Positive, Strict
from da4icl.user_code import is_reference

# The baselines that every study gets.
COVARIATES = "covariates"
LENGTH = "length"
FEW_WORDS = "few-words"
TIMING = "timing"

INNER_FOLDS = 5
PAPER_GAMMA = (1.0, 0.2, 0.2, 1.0)
GAMMA_CANDIDATES = (0.0, 0.2, 0.5, PAPER_GAMMA)


def as_gamma(given: Any) -> float | tuple[float, ...]:
    """A γ from the config: one number, or one for each band of depth."""
    is_list = isinstance(given, list | tuple)
    entries = given if is_list else [given]
    try:
        bands = tuple(math.nan if isinstance(entry, bool) else float(entry) for entry in entries)
    except (TypeError, ValueError, OverflowError):
        bands = ()
    if not bands or not all(map(math.isfinite, bands)):
        raise ValueError(f"should be a number or a list of numbers, not {given!r}.")
    return bands if is_list else bands[0]


def _gamma_or_auto(value: Any) -> float | tuple[float, ...] | str:
    try:
        return value if value == "auto" else as_gamma(value)
    except ValueError:
        raise ValueError(f"should be a number or a list of numbers, or auto, not {value!r}.") from None


def _layer(value: Any) -> int | str:
    if value in ("last", "auto"):
        return str(value)
    if not str(value).isdecimal():
        raise ValueError(f"should be last, auto or a layer's number from 0, not {value!r}.")
    return int(value)


def _blocks(value: Any) -> str:
    """The setting `blocks` in one spelling, so that equal settings have equal keys."""
    entries = value if isinstance(value, list) else [value]
    parts = [" ".join(part.split()) for entry in entries for part in str(entry).split(",")]
    if not parts or not all(re.fullmatch(r"all|(first|last) [1-9]\d{0,3}|\d{1,4}(-\d{1,4})?", part) for part in parts):
        raise ValueError(f"should be all, or layers such as 0-7, first 8, last 8 or [0-3, 12], not {value!r}.")
    for part in parts:
        first, dash, last = part.partition("-")
        if dash and int(first) > int(last):
            raise ValueError(f"{part} runs backwards. Give the lower layer first.")
    return ",".join(parts)


def _edit(value: Any) -> str:
    names = ("project", "add", "replace")
    if value not in names and not is_reference(value):
        raise ValueError(f"{value!r} is not valid. {suggest(value, (*names, 'my_file.py:function'))}")
    return str(value)


def _layer_range(part: str, depth: int) -> range:
    match part.split():
        case ["all"]:
            return range(depth)
        case ["first", count]:
            return range(int(count))
        case ["last", count]:
            return range(depth - int(count), depth)
    first, _, last = part.partition("-")
    return range(int(first), int(last or first) + 1)


def named_layers(blocks: str, depth: int) -> set[int]:
    """The layers that the setting `blocks` stands for. They may lie outside a model of this depth."""
    return {layer for part in blocks.split(",") for layer in _layer_range(part, depth)}


Gamma = Annotated[float | tuple[float, ...], BeforeValidator(as_gamma)]
Layer = Annotated[int | str, BeforeValidator(_layer)]
Order = Literal["listed", "far_first", "shuffled"]
DrawnFor = Literal["query", "seed"]


class Seeds(Strict):
    """The settings of a method that may make random choices."""

    seeds: Annotated[Positive, Field(le=MOST)] = 10
    """The number of repeats. Each makes its random choices with its own seed, counted from 0."""


class Deciding(Seeds):
    """The settings of a method that turns a score into an answer."""

    calibrate: bool = False
    """Fits a threshold and a probability by cross-validation within the training set. A blend always does."""
    min_sensitivity: Annotated[Number, Field(gt=0, le=1)] | None = None
    """Calibrates, and takes the highest threshold that reaches this sensitivity in the training set, such as 0.9."""


class Prompting(Deciding):
    """The settings of a method that asks a language model, with demos."""

    pairs: Annotated[Count, Field(le=MOST)] = 4
    """The number of demos of each class. DCR always gives four."""
    order: Order = "listed"
    """The order of the demos. `far_first` puts DCR's dissimilar demos first, which lets prompts share longer prefixes
    and is faster."""
    draw: DrawnFor = "query"
    """Whether random demos are drawn for each query, or once for each seed, which is faster."""
    temperature: Annotated[Number, Field(ge=0)] = 0.1
    """The temperature at which each repeat samples its answer. At 0, the answer is the margin's sign."""
    decode: Literal["margin", "generate"] = "margin"
    """`margin` compares the labels' logits. `generate` samples text and reads the label from it, as the paper does."""
    readout: Literal["labels", "states"] = "labels"
    """`states` scores by a regression on the hidden states at the query's arrow. That is not in the paper."""


class Anchoring(Prompting):
    """The settings of a method that also edits its demos' hidden states."""

    gamma: Annotated[float | tuple[float, ...] | Literal["auto"], BeforeValidator(_gamma_or_auto)] = PAPER_GAMMA
    """The strength of anchoring. Give a number, a list that divides the layers into equal bands, or `auto` to choose it
    in the training set."""
    gamma_candidates: Annotated[tuple[Gamma, ...], Field(max_length=MOST)] = GAMMA_CANDIDATES
    """The values that `gamma: auto` tries, besides 0."""
    blocks: Annotated[str, BeforeValidator(_blocks)] = "all"
    """The layers that are anchored, such as `0-7`, `first 8`, `last 8` or `[0-3, 12]`."""
    anchoring: Annotated[str, BeforeValidator(_edit)] = "project"
    """How a task vector changes an anchor's hidden state: `project`, `add`, `replace` or `my_file.py:function`."""
    vectors: Literal["own", "shuffled", "none"] = "own"
    """A control for the task vectors. `shuffled` gives each demo another demo's vector, and `none` uses no vector."""
    mu: Literal["support", "prompt"] = "support"
    """Whether μ, the mean norm of a hidden state, is taken over the training set or over each prompt."""
    sub_exclude: Literal["self", "main"] = "self"
    """What a demo's sub-demos must not include: the demo itself, or with `main` also the query's other demos."""
