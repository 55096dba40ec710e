"""Each method's settings, and what they imply for the plan. `module` names the code that scores the method."""

import math
import re
from itertools import product
from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    SerializeAsAny,
    ValidationError,
    field_validator,
    model_validator,
)

from da4icl.errors import suggest
from da4icl.model_settings import ModelSettings
from da4icl.validation import Count, Name, Number, Positive, Strict, complaints

BUILT_IN_RETRIEVAL = ("dcr", "random", "semantic")
DCR_PAIRS = 4
MAJORITY = "majority-class"
INNER_FOLDS = 5
PAPER_GAMMA = (1.0, 0.2, 0.2, 1.0)
GAMMA_CANDIDATES = (0.0, 0.2, 0.5, PAPER_GAMMA)


def _gamma(given: Any) -> float | tuple[float, ...]:
    values = given if isinstance(given, list | tuple) else [given]
    try:
        bands = tuple(math.nan if isinstance(value, bool) else float(value) for value in values)
    except (TypeError, ValueError):
        bands = ()
    if not bands or not all(map(math.isfinite, bands)):
        raise ValueError(f"should be a number or a list of numbers, not {given!r}.")
    return bands if values is given else bands[0]


def _gamma_or_auto(given: Any) -> float | tuple[float, ...] | str:
    try:
        return given if given == "auto" else _gamma(given)
    except ValueError:
        raise ValueError(f"should be a number or a list of numbers, or auto, not {given!r}.") from None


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
Layer = Annotated[int | str, BeforeValidator(_layer)]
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


class Deciding(Seeds):
    calibrate: bool = False


class Prompting(Deciding):
    pairs: Count = 4
    order: Order = "listed"
    temperature: Annotated[Number, Field(ge=0)] = 0.1
    decode: Literal["margin", "generate"] = "margin"


class Anchoring(Prompting):
    """With its bases, the settings that stand at the top of the config as defaults for every method."""

    gamma: Annotated[float | tuple[float, ...] | Literal["auto"], BeforeValidator(_gamma_or_auto)] = PAPER_GAMMA
    gamma_candidates: tuple[Gamma, ...] = GAMMA_CANDIDATES
    anchoring: Literal["project", "add", "replace"] = "project"
    vectors: Literal["own", "shuffled", "none"] = "own"
    mu: Literal["support", "prompt"] = "support"
    sub_exclude: Literal["self", "main"] = "self"


class Method(Deciding):
    module: ClassVar[str]
    uses_llm: ClassVar[bool] = False
    is_fitted: ClassVar[bool] = False  # its module has `train`, which sees the support set alone
    is_trained: ClassVar[bool] = False  # it fits a network's weights, anew for each seed

    name: str
    use: str

    @property
    def parts(self) -> tuple["Method", ...]:
        return (self,)

    @property
    def own_model(self) -> ModelSettings | None:
        return None

    @property
    def model_key(self) -> str:
        """Empty for the study's own model."""
        return self.own_model.key if self.own_model else ""

    @property
    def files(self) -> list[str]:
        """The user's files that decide its scores."""
        return [index.own_file for index in (self.main_index, self.sub_index) if index and index.own_file]

    @property
    def chooses_gamma(self) -> bool:
        return False

    @property
    def holds_out(self) -> bool:
        """Whether it needs its parts' out-of-fold scores on the support set."""
        return self.calibrate or self.chooses_gamma or len(self.parts) > 1

    @property
    def splits_support(self) -> bool:
        """Whether it holds out part of any support set that it is given, to choose a layer or an epoch."""
        return getattr(self, "layer", None) == "auto"

    @property
    def main_index(self) -> Index | None:
        return None

    @property
    def sub_index(self) -> Index | None:
        return None

    @property
    def uses_embeddings(self) -> bool:
        return any(index and index.uses_embeddings for index in (self.main_index, self.sub_index))

    @property
    def depends_on_seed(self) -> bool:
        return self.is_trained

    def for_scoring(self) -> Self:
        """Without the settings that cannot change its scores, so that changing those scores nothing again."""
        seeds = self.seeds if self.depends_on_seed else 1
        return self.model_copy(update={"name": self.use, "seeds": seeds, "calibrate": False})


class OnModel(Method):
    uses_llm = True

    model: ModelSettings | None = None  # None is the study's

    @property
    def own_model(self) -> ModelSettings | None:
        return self.model

    def for_scoring(self) -> Self:
        # A node names its model as the lock pinned it.
        return super().for_scoring().model_copy(update={"model": None})


class InContext(OnModel, Prompting):
    module = "in_context"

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
    def chooses_gamma(self) -> bool:
        return self.gamma == "auto"

    def with_gamma(self, gamma: Any) -> Self:
        return self.model_copy(update={"gamma": _gamma(gamma)})

    @property
    def candidates(self) -> list[Self]:
        """The method with each γ that it may take. Under `auto`, 0 is always one, and the first."""
        gammas = (0.0, *self.gamma_candidates) if self.chooses_gamma else (self.gamma,)
        return [self.with_gamma(gamma) for gamma in dict.fromkeys(gammas)]

    @property
    def bands(self) -> tuple[float, ...]:
        if isinstance(self.gamma, str):
            raise TypeError("γ has not been chosen")
        return self.gamma if isinstance(self.gamma, tuple) else (self.gamma,)

    @property
    def may_edit(self) -> bool:
        return any(any(candidate.bands) for candidate in self.candidates)

    @property
    def sub_index(self) -> Index | None:
        if self.vectors == "none" or not self.may_edit:
            return None
        order: Order = "listed" if self.order == "shuffled" else self.order
        return self._index("sub", self.sub_retrieval, order, exclude_main=self.sub_exclude == "main")

    @property
    def depends_on_seed(self) -> bool:
        return super().depends_on_seed or self.vectors == "shuffled"

    def for_scoring(self) -> Self:
        return super().for_scoring().model_copy(update={} if self.chooses_gamma else {"gamma_candidates": ()})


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
    layer: Layer = "last"

    @property
    def main_index(self) -> Index:
        return self._index("main", self.retrieval, self.order, pseudo_query=True)


class DeltaKnn(InContext):
    module = "delta_knn"
    is_fitted = True

    retrieval: Literal["delta"] = "delta"
    pairs: Positive = 2
    neighbours: Positive = 13

    @property
    def main_index(self) -> None:
        return None

    @property
    def uses_embeddings(self) -> bool:
        return True

    @property
    def depends_on_seed(self) -> bool:
        return self.answers_itself or self.order == "shuffled"


class Probe(OnModel):
    module = "probe"
    is_fitted = True

    layer: Layer = "auto"


class Trained(Method):
    is_fitted = is_trained = True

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

    @property
    def splits_support(self) -> bool:
        return True


class Lora(OnModel, Trained):
    module = "lora"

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
    def files(self) -> list[str]:
        return [self.path]

    @property
    def depends_on_seed(self) -> bool:
        return True


class Blend(Method):
    module = "blend"

    model: ModelSettings | None = None  # for the parts that name none
    of: tuple[SerializeAsAny[Method], ...]

    @field_validator("of", mode="before")
    @classmethod
    def _two_or_more(cls, parts: Any) -> Any:
        if len(parts) < 2:
            raise ValueError("give two methods or more, such as [probe, tfidf].")
        return [method_from(part) if isinstance(part, dict) else part for part in parts]

    @model_validator(mode="after")
    def _model_reaches_a_part(self) -> Self:
        if self.model and not any(part.uses_llm and not part.own_model for part in self.of):
            raise ValueError("its model would reach no part: each has its own, or needs none. Remove one of the two.")
        return self

    @property
    def parts(self) -> tuple[Method, ...]:
        return tuple(
            part.model_copy(update={"model": part.own_model or self.model}) if part.uses_llm else part
            for part in self.of
        )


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
    "probe": (Probe, {}),
    "blend": (Blend, {}),
    "delta-knn": (DeltaKnn, {"pairs": 2}),
}


def method_from(values: dict[str, Any]) -> Method:
    """The inverse of `model_dump`."""
    return METHODS[values["use"]][0].model_validate(values)


def shown(value: Any) -> str:
    """A setting's value, as it stands in a name or a table."""
    if isinstance(value, tuple | list):
        return "/".join(map(shown, value))
    if isinstance(value, Method | ModelSettings):
        return value.name if isinstance(value, Method) else value.short_name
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
        suffix = ",".join(f"{key}={shown(getattr(method, key))}" for key in sweep)
        methods.append(method.model_copy(update={"name": f"{method.name}[{suffix}]"}) if sweep else method)
    return methods
