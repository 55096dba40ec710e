"""Each method's settings, and what they imply for the plan. `module` names the code that scores the method."""

import math
import re
from itertools import product
from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, ValidationError, model_validator

from da4icl.errors import suggest
from da4icl.validation import Count, Name, Number, Positive, Strict, complaints

BUILT_IN_RETRIEVAL = ("dcr", "random", "semantic")
DCR_PAIRS = 4
MAJORITY = "majority-class"


def _gamma(given: Any) -> float | tuple[float, ...]:
    values = given if isinstance(given, list | tuple) else [given]
    try:
        bands = tuple(math.nan if isinstance(value, bool) else float(value) for value in values)
    except (TypeError, ValueError):
        bands = ()
    if not bands or not all(map(math.isfinite, bands)):
        raise ValueError(f"should be a number or a list of numbers, not {given!r}.")
    return bands if values is given else bands[0]


def _retrieval(given: str) -> str:
    if given not in BUILT_IN_RETRIEVAL and not re.fullmatch(r".+\.py:\w+", given):
        raise ValueError(f"'{given}' is not valid. {suggest(given, (*BUILT_IN_RETRIEVAL, 'my_file.py:function'))}")
    return given


def _layer(given: Any) -> int | str:
    if given in ("last", "auto"):
        return str(given)
    if not str(given).isdecimal():
        raise ValueError(f"should be last, auto or a block's number from 0, not {given!r}.")
    return int(given)


Gamma = Annotated[float | tuple[float, ...], BeforeValidator(_gamma)]
Retrieval = Annotated[str, AfterValidator(_retrieval)]
Order = Literal["listed", "far_first", "shuffled"]


class Index(Strict):
    """All that decides a choice of demos."""

    role: Literal["main", "sub"]
    retrieval: Retrieval
    pairs: Count
    order: Order
    seeds: Positive | None = None  # None: one choice serves every seed
    members: Positive = 1
    pseudo_query: bool = False
    exclude_main: bool = False

    @property
    def uses_embeddings(self) -> bool:
        return self.retrieval != "random"

    @property
    def own_file(self) -> str | None:
        return None if self.retrieval in BUILT_IN_RETRIEVAL else self.retrieval.rpartition(":")[0]


class Seeds(Strict):
    seeds: Annotated[Positive, Field(le=1000)] = 10


class Prompting(Seeds):
    pairs: Count = 4
    order: Order = "listed"
    temperature: Annotated[Number, Field(ge=0)] = 0.1
    decode: Literal["margin", "generate"] = "margin"


class Anchoring(Prompting):
    """With its bases, the settings that stand at the top of the config as defaults for every method."""

    gamma: Gamma = (1.0, 0.2, 0.2, 1.0)
    anchoring: Literal["project", "add", "replace"] = "project"
    vectors: Literal["own", "shuffled", "none"] = "own"
    mu: Literal["support", "prompt"] = "support"
    sub_exclude: Literal["self", "main"] = "self"


class Method(Seeds):
    module: ClassVar[str]
    uses_llm: ClassVar[bool] = False
    is_trained: ClassVar[bool] = False

    name: str
    use: str

    @property
    def main_index(self) -> Index | None:
        return None

    @property
    def sub_index(self) -> Index | None:
        return None

    @property
    def depends_on_seed(self) -> bool:
        return self.is_trained

    def for_scoring(self) -> Self:
        """Without the settings that cannot change its scores, so that changing those scores nothing again."""
        return self.model_copy(update={"name": self.use, "seeds": self.seeds if self.depends_on_seed else 1})


class InContext(Method, Prompting):
    module = "in_context"
    uses_llm = True

    retrieval: Retrieval = "random"

    def _index(self, role: Literal["main", "sub"], retrieval: str, order: Order, **more: Any) -> Index:
        drawn = retrieval not in ("dcr", "semantic") or order == "shuffled" or more.get("pseudo_query")
        return Index(
            role=role,
            retrieval=retrieval,
            pairs=DCR_PAIRS if retrieval == "dcr" else self.pairs,
            order="listed" if order == "far_first" and retrieval != "dcr" else order,
            seeds=self.seeds if drawn else None,
            **more,
        )

    @property
    def n_pairs(self) -> int:
        return DCR_PAIRS if self.retrieval == "dcr" else self.pairs

    @property
    def main_index(self) -> Index | None:
        return self._index("main", self.retrieval, self.order) if self.n_pairs else None

    @property
    def answers_itself(self) -> bool:
        """Whether sampling happens while scoring, and not afterwards from the margin."""
        return self.decode == "generate"

    @property
    def depends_on_seed(self) -> bool:
        return self.answers_itself or any(index and index.seeds for index in (self.main_index, self.sub_index))

    def for_scoring(self) -> Self:
        scoring = super().for_scoring()
        return scoring if self.answers_itself else scoring.model_copy(update={"temperature": 0.0})


class Anchored(InContext, Anchoring):
    retrieval: Retrieval = "dcr"
    sub_retrieval: Retrieval = "dcr"

    @model_validator(mode="after")
    def _has_an_effect(self) -> Self:
        if self.anchoring == "replace" and self.vectors == "none":
            raise ValueError("anchoring: replace needs a vector to put in. Set vectors to own or shuffled.")
        if not self.n_pairs:
            raise ValueError("with pairs: 0 there is no demo to anchor. Use icl-zero.")
        return self

    @property
    def bands(self) -> tuple[float, ...]:
        return self.gamma if isinstance(self.gamma, tuple) else (self.gamma,)

    @property
    def sub_index(self) -> Index | None:
        if self.vectors == "none" or not any(self.bands):
            return None
        order: Order = "listed" if self.order == "shuffled" else self.order
        return self._index("sub", self.sub_retrieval, order, exclude_main=self.sub_exclude == "main")

    @property
    def depends_on_seed(self) -> bool:
        return super().depends_on_seed or self.vectors == "shuffled"


class Ensemble(InContext):
    module = "ensemble"

    members: Positive = 5

    @property
    def main_index(self) -> Index | None:
        # Retrieval without chance would give every member the same prompt.
        order: Order = "shuffled" if self.retrieval in ("dcr", "semantic") else self.order
        return self._index("main", self.retrieval, order, members=self.members) if self.n_pairs else None

    @property
    def answers_itself(self) -> bool:
        return True


class TaskVector(InContext):
    module = "task_vector"

    strength: Annotated[Number, Field(ge=0, le=1)] = 0.5
    layer: Annotated[int | str, BeforeValidator(_layer)] = "last"

    @property
    def main_index(self) -> Index:
        return self._index("main", self.retrieval, self.order, pseudo_query=True)


class Trained(Method):
    is_trained = True

    epochs: Positive
    learning_rate: Annotated[Number, Field(gt=0)]
    batch_size: Positive


class Bert(Trained):
    module = "bert"

    encoder: Name = "google-bert/bert-base-uncased"
    epochs: Positive = 20
    learning_rate: Annotated[Number, Field(gt=0)] = 2e-5
    batch_size: Positive = 8
    patience: Positive = 5
    dropout: Annotated[Number, Field(ge=0, lt=1)] = 0.1


class Lora(Trained):
    module = "lora"
    uses_llm = True

    epochs: Positive = 3
    learning_rate: Annotated[Number, Field(gt=0)] = 2e-4
    batch_size: Positive = 2
    rank: Positive = 8
    alpha: Positive = 8


class LoraGenerative(Lora):
    system: str = (
        "You take part in a study of speech, and are shown a drawing of a kitchen. A boy on a tipping stool reaches "
        "into a cookie jar, a girl holds up her hand, and a woman dries dishes while the sink runs over."
    )
    instruction: str = "Describe the picture as a person with this condition would: {label}. Description:"

    @model_validator(mode="after")
    def _names_the_label(self) -> Self:
        if "{label}" not in self.instruction:
            raise ValueError("instruction must hold {label}.")
        return self


class Tfidf(Method):
    module = "tfidf"


class Imported(Method):
    module = "imported"

    path: Name

    @property
    def depends_on_seed(self) -> bool:
        return True


# For each name: its settings, and the values that make it that method.
METHODS: dict[str, tuple[type[Method], dict[str, Any]]] = {
    "da4icl": (Anchored, {}),
    "icl-zero": (InContext, {"pairs": 0}),
    "icl-random": (InContext, {"retrieval": "random"}),
    "icl-semantic": (InContext, {"retrieval": "semantic"}),
    "icl-dcr": (InContext, {"retrieval": "dcr"}),
    "icl-ensemble": (Ensemble, {}),
    "tv-add": (TaskVector, {"strength": 0.5}),
    "tv-replace": (TaskVector, {"strength": 1.0}),
    "bert-cls": (Bert, {}),
    "bert-pool": (Bert, {}),
    "lora-cls": (Lora, {}),
    "lora-gen": (LoraGenerative, {}),
    "tfidf": (Tfidf, {}),
    "imported": (Imported, {}),
}


def method_from(values: dict[str, Any]) -> Method:
    """The inverse of `model_dump`."""
    return METHODS[values["use"]][0].model_validate(values)


def _shown(value: Any) -> str:
    if isinstance(value, tuple):
        return "/".join(map(_shown, value))
    return f"{value:g}" if isinstance(value, float) else str(value)


def expand(entry: Any, defaults: dict[str, Any], place: str) -> list[Method]:
    """The methods that one entry of `methods` stands for: one, or one for each point of its sweep."""
    given = dict(entry) if isinstance(entry, dict) else {"use": entry}
    use = str(given.setdefault("use", given.get("name", "")))
    if use not in METHODS:
        raise ValueError(f"{place}: '{use}' is not a method; a variant names one with `use`. {suggest(use, METHODS)}")
    kind, preset = METHODS[use]
    sweep = given.pop("sweep", {})
    if not isinstance(sweep, dict) or not all(isinstance(values, list) and values for values in sweep.values()):
        raise ValueError(f"{place}.sweep: give each setting a list of values, as in {{pairs: [1, 2]}}.")
    if clash := sweep.keys() & {"name", "use", *given}:
        raise ValueError(f"{place}.sweep: {', '.join(sorted(clash))} cannot be swept here. Remove it from one place.")

    inherited = {key: value for key, value in defaults.items() if key in kind.model_fields}
    methods = []
    for point in product(*sweep.values()):
        own = given | dict(zip(sweep, point, strict=True))
        try:
            method = kind.model_validate({"name": use} | inherited | preset | own)
        except ValidationError as error:
            raise ValueError("\n".join(complaints(error, place))) from None
        if isinstance(method, InContext):
            if {method.retrieval, getattr(method, "sub_retrieval", "dcr")} == {"dcr"}:
                if "pairs" in own and method.pairs != DCR_PAIRS:
                    raise ValueError(f"{place}.pairs: DCR always gives four pairs. Remove it, or change retrieval.")
                method = method.model_copy(update={"pairs": DCR_PAIRS})
            redefined = kind is InContext and any(getattr(method, key) != preset[key] for key in preset)
            if redefined and method.name == use and not sweep:
                raise ValueError(f"{place}: with these settings it is no longer {use}. Give it a name of its own.")
        suffix = ",".join(f"{key}={_shown(getattr(method, key))}" for key in sweep)
        methods.append(method.model_copy(update={"name": f"{method.name}[{suffix}]"}) if sweep else method)
    return methods
