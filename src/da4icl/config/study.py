"""All of a study's settings. The defaults here are those that `config.yaml` shows."""

from collections.abc import Sequence
from contextlib import suppress
from itertools import combinations
from typing import Annotated, Any, Literal, Self

from pydantic import Field, SerializeAsAny, ValidationError, field_validator, model_validator

from da4icl.errors import repeated, suggest
from da4icl.measures.word_lists import Vocabulary
from da4icl.methods.base import Method, OnModel
from da4icl.methods.bert import Bert
from da4icl.methods.exported import Exported
from da4icl.methods.in_context import answer_temperature
from da4icl.settings.defaults import COVARIATES, FEW_WORDS, LENGTH, TIMING, Anchoring
from da4icl.settings.study import (
    NOT_MEASURED,
    OF_TWO,
    PLACEHOLDER,
    USUAL,
    Columns,
    CorpusSettings,
    Label,
    PromptSettings,
    Reading,
    ReportSettings,
    label_key,
)
from da4icl.settings.types import MAJORITY, MEAN, MOST, UNREADABLE, ModelSettings, Name, NullFromText, Number, Positive
from da4icl.target import Target, target_of

MOST_LABELS = 100
PAPER_LABELS = (
    Label(name="AD", text="Alzheimer's Disease", aliases=("cd", "dementia", "ProbableAD", "PossibleAD")),
    Label(name="HC", text="HEALTHY CONTROL", aliases=("cc", "cn", "control")),
)
# The method that is meant where none is named: for each purpose, the first of these names that the study has.
PREFERRED_METHODS = {
    "new text": ("recipe", "da4icl"),
    "explaining": ("da4icl",),  # which has a prompt to show
    "reference": ("icl-dcr",),
}
Purpose = Literal["new text", "explaining", "reference"]


def are_the_papers(classes: Sequence[set[str]]) -> bool:
    """Whether classes with these spellings are AD and HC, and no others."""
    return len(classes) == 2 and all(any(label.spellings & other for other in classes) for label in PAPER_LABELS)


class Settings(Vocabulary, Anchoring, Reading):
    """Everything that a study's `config.yaml` can say."""

    title: Name | None = None
    """One line that says who took part, in which task and in which language. It heads the report."""
    model: ModelSettings = ModelSettings()
    """The language model."""
    labels: tuple[Label, ...] = PAPER_LABELS
    """The classes, of which there are two or more. With two, the first is the positive class."""
    target: Name = "label"
    """What is predicted: `label`, or a numeric column such as `mmse`."""
    covariates: tuple[Name, ...] = ("age", "sex", "education")
    """Columns that might explain the result without the words. Missing values take the training set's median or most
    common value."""
    comparators: dict[Name, Annotated[Number | None, NullFromText]] = Field(default={})
    """Existing tests to compare with, as in `{mmse: 24, moca: null}`. A score below the cut-off is positive. With
    `null`, or with more than two classes, the test is fitted in the folds. The default is the MMSE, if the data have
    one."""
    prevalence: tuple[Annotated[Number, Field(gt=0, lt=1)], ...] = (0.1,)
    """The prevalences of the positive class at which predictive values are given, besides the cohort's own."""
    corpora: tuple[CorpusSettings, ...] = (
        CorpusSettings(name="train", path="examples/train"),
        CorpusSettings(name="test", path="examples/test", label_file="examples/test-labels.csv"),
    )
    """The sets of transcripts. A reading setting in an entry replaces the study's for that corpus, except that the keys
    of `audio` are merged."""
    support: Name = "train"
    """The training corpus, which the paper calls the support set. Every other corpus is a test set."""
    folds: Annotated[Positive, Field(ge=2, le=MOST)] | None = None
    """Cross-validates the training corpus in this many folds. It may then be the only corpus."""
    fold_file: Name | None = None
    """A table of `id` and `fold` that fixes the folds. A copy of `results/folds.csv` will do."""
    redraw_folds: bool = False
    """Repeats the cross-validation with new folds for each of the `seeds`. The first repeat keeps the usual folds."""
    prompt: PromptSettings = PromptSettings()
    """What the language model reads. `{positive}` and `{negative}` stand for the texts of two labels, and `{labels}`
    lists any number of them."""
    max_transcript_tokens: Positive | None = None
    """Cuts each transcript to this many tokens."""
    # `parse_settings` fills these in, from entries that may be names or sweeps.
    methods: tuple[SerializeAsAny[Method], ...] = ()
    """The methods to run. Each is a name, or an entry with `use`, `name`, `sweep` and the method's own settings."""
    reference: str | None = None
    """The method that the others are compared with. The default is `icl-dcr`, or else the first."""
    comparisons: tuple[tuple[str, str], ...] = ()
    """The primary comparisons, as pairs of names. The report is about the first name. By default, each method is
    compared with `reference`."""
    shards: Annotated[Positive, Field(le=256)] = 1
    """Splits scoring and transcription into this many jobs, to use several GPUs of a cluster."""
    report: ReportSettings = ReportSettings()
    """What the report shows."""

    @field_validator("labels")
    @classmethod
    def _distinct_classes(cls, labels: tuple[Label, ...]) -> tuple[Label, ...]:
        if not 2 <= len(labels) <= MOST_LABELS:
            raise ValueError(
                f"give from two to {MOST_LABELS}, not {len(labels)}. Of two, the first is the positive class."
            )
        for first, second in combinations(labels, 2):
            if both := first.spellings & second.spellings:
                raise ValueError(f"'{min(both)}' stands for both {first.name} and {second.name}. Remove it from one.")
        if any(label.name == UNREADABLE for label in labels):
            raise ValueError(f"the name '{UNREADABLE}' marks answers that give no label. Choose another.")
        return labels

    @model_validator(mode="before")
    @classmethod
    def _only_corpus_is_the_support(cls, config: Any) -> Any:
        match config:
            case {"corpora": [{"name": name}]}:
                return {"support": name} | config
        return config

    @model_validator(mode="before")
    @classmethod
    def _without_ignored_classes(cls, config: Any) -> Any:
        """A class whose name is in `ignore_labels` goes, with all its spellings, if two are left."""
        match config:
            case {"labels": [_, _, _, *_] as entries, "ignore_labels": [*ignored]}:
                with suppress(ValidationError):  # which the field reports, with its place
                    labels = [Label.model_validate(entry) for entry in entries]
                    ignored_keys = {label_key(str(name)) for name in ignored}
                    gone = [label for label in labels if label_key(label.name) in ignored_keys]
                    kept = [label for label in labels if label not in gone]
                    if len(kept) > 1:
                        spellings = [spelling for label in gone for spelling in (label.text, *label.aliases)]
                        return config | {"labels": kept, "ignore_labels": [*ignored, *spellings]}
        return config

    @model_validator(mode="after")
    def _corpora(self) -> Self:
        names = [corpus.name for corpus in self.corpora]
        if twice := repeated(names):
            raise ValueError(f"corpora: two are named '{twice[0]}'. Rename one.")
        if len(names) < (1 if self.folds else 2):
            raise ValueError("corpora: give the training corpus and at least one to evaluate, or one and `folds: 5`.")
        if self.fold_file and not self.folds:
            raise ValueError("fold_file: also set `folds` to the number of folds in it.")
        if self.redraw_folds and not self.folds:
            raise ValueError("redraw_folds: there are no folds to draw. Set `folds: 5`, or `redraw_folds: false`.")
        if self.redraw_folds and self.fold_file:
            raise ValueError(
                "redraw_folds: fold_file fixes the folds, so no seed can draw its own. "
                "Set `redraw_folds: false`, or remove fold_file."
            )
        if self.support not in names:
            raise ValueError(f"support: no corpus is named '{self.support}'. {suggest(self.support, names)}")
        return self

    @field_validator("prevalence", mode="before")
    @classmethod
    def _one_or_several(cls, shares: Any) -> Any:
        return shares if isinstance(shares, list | tuple) else [shares]

    @field_validator("comparisons", mode="before")
    @classmethod
    def _pairs(cls, pairs: Any) -> Any:
        def is_pair(entry: Any) -> bool:
            return isinstance(entry, list | tuple) and len(entry) == 2

        if not isinstance(pairs, list | tuple) or not all(map(is_pair, pairs)):
            raise ValueError("should be a list of pairs of methods, such as [[da4icl, icl-dcr]].")
        return pairs

    @model_validator(mode="after")
    def _prompt_suits_the_labels(self) -> Self:
        if len(self.labels) == 2:
            return self
        for key, template in self.prompt.for_classes(len(self.labels)):
            if of_two := [name for name in PLACEHOLDER.findall(template) if name in OF_TWO]:
                raise ValueError(
                    f"prompt.{key}: {{{of_two[0]}}} needs two labels, and there are {len(self.labels)}. "
                    "Write {labels}, which lists them all."
                )
        return self

    @model_validator(mode="after")
    def _measurements_are_measured(self) -> Self:
        rows = (COVARIATES, LENGTH, FEW_WORDS, TIMING, MEAN, MAJORITY)  # a comparator's row takes its column's name
        by_key = {"covariates": self.covariate_names, "comparators": list(self.cutoffs), "target": [self.quantity]}
        for key, names in by_key.items():
            if refused := [name for name in names if name in NOT_MEASURED or (name in self.cutoffs and name in rows)]:
                raise ValueError(
                    f"{key}: '{refused[0]}' is not a measurement here. Name another column; or if yours is so called, "
                    f"write my_{refused[0]} here, and add `my_{refused[0]}: {refused[0]}` to every `columns` that "
                    "concerns its table."
                )
        return self

    @model_validator(mode="after")
    def _columns_are_used(self) -> Self:
        used = self.measured_columns
        by_place = {"columns": self.columns}
        by_place |= {f"corpora[{number}].columns": corpus.columns for number, corpus in enumerate(self.corpora)}
        for place, columns in by_place.items():
            if unknown := [key for key, _ in columns if key not in USUAL and self.meaning_of(key) not in used]:
                raise ValueError(
                    f"{place}: unknown key '{unknown[0]}'. {suggest(unknown[0], USUAL)} "
                    "A key of your own must also stand in `covariates`, `comparators` or `target`."
                )
        return self

    def _support_columns(self) -> Columns:
        for corpus in self.corpora:
            if corpus.name == self.support and "columns" in corpus.model_fields_set:
                return corpus.columns
        return self.columns

    def meaning_of(self, column: str) -> str:
        """The one name of a column, however the config spells it: that of its first mention in the settings."""
        columns = self._support_columns()
        meaning = columns.meaning_of(column)
        for mentioned in map(columns.meaning_of, (self.target, *self.covariates, *self.comparators)):
            if columns.header_of(mentioned) == columns.header_of(meaning):
                return mentioned
        return meaning

    @property
    def quantity(self) -> str | None:
        """The number that is predicted in place of the label."""
        meaning = self.meaning_of(self.target)
        return None if meaning == "label" else meaning

    @property
    def covariate_names(self) -> tuple[str, ...]:
        """The covariates, each once and by its one name. A comparator is never one."""
        return tuple(name for name in dict.fromkeys(map(self.meaning_of, self.covariates)) if name not in self.cutoffs)

    @property
    def cutoffs(self) -> dict[str, float | None]:
        """Each comparator's cut-off, by its one name. What is predicted is no comparator."""
        cutoffs = {self.meaning_of(name): cutoff for name, cutoff in (self.comparators or {"mmse": None}).items()}
        is_binary = self.prediction_target.is_binary
        return {name: cutoff if is_binary else None for name, cutoff in cutoffs.items() if name != self.quantity}

    @property
    def measured_columns(self) -> list[str]:
        """The names of the columns that the settings ask for as covariates, comparators or the target."""
        names = map(self.meaning_of, (*self.covariates, *self.comparators, self.target))
        return [name for name in dict.fromkeys(names) if name != "label"]

    @property
    def is_speech(self) -> bool:
        """Whether the study is about people's speech, and not about plain texts."""
        return any(corpus.is_speech for corpus in self.corpora)

    @property
    def label_names(self) -> tuple[str, ...]:
        """The names of the classes, in the config's order."""
        return tuple(label.name for label in self.labels)

    @property
    def parts(self) -> list[Method]:
        """Every method that gives scores of its own: a blend stands for its parts."""
        return list(dict.fromkeys(part for method in self.methods for part in method.parts))

    @property
    def prediction_target(self) -> Target:
        """What the study predicts."""
        return target_of(self.label_names, self.quantity)

    def corpus_named(self, name: str) -> CorpusSettings:
        """The entry of `corpora` with this name."""
        return next(corpus for corpus in self.corpora if corpus.name == name)

    @property
    def all_seeds(self) -> range:
        """The seeds of the method that has most. Beside exported methods alone, the baselines have the study's."""
        seeds = (method.seeds for method in self.methods if not isinstance(method, Exported))
        return range(max(seeds, default=self.seeds))

    @property
    def repeats(self) -> Sequence[int | None]:
        """Each repeat of the cross-validation, by the seed that draws its folds. None is one that serves every seed."""
        return self.all_seeds if self.redraw_folds else [None]

    def repeats_of(self, method: Method) -> Sequence[int | None]:
        """The repeats in which one of the study's methods runs: those of its own seeds."""
        return self.repeats[: method.seeds]

    def is_redrawn(self, corpus: str) -> bool:
        """Whether each seed scores this corpus in folds of its own."""
        return self.redraw_folds and corpus == self.support

    def varies_by_seed(self, name: str, corpus: str, scores_only: bool = False) -> bool:
        """Whether several seeds drew anything for this row of the results: folds, demos, weights or answers.

        With `scores_only`, answers that are drawn from a finished score do not count, since they move no AUROC.
        """
        method = next((method for method in self.methods if method.name == name), None)
        if method is None:  # a baseline or a comparator
            is_fitted = name != MAJORITY and self.cutoffs.get(name) is None
            return is_fitted and self.is_redrawn(corpus) and len(self.repeats) > 1
        if method.seeds == 1:
            return False
        if self.is_redrawn(corpus) or any(part.needs.seeds for part in method.parts):
            return True
        return not scores_only and not method.calibrate and answer_temperature(method) > 0

    def model_of(self, part: Method) -> ModelSettings | None:
        """The model that a part of a method runs: a language model, its own or else the study's, or an encoder."""
        if isinstance(part, OnModel):
            return part.model or self.model
        return ModelSettings(name=part.encoder, dtype="float32") if isinstance(part, Bert) else None

    def default_method(self, purpose: Purpose, otherwise: str | None = None) -> str:
        """The name of the method that is meant where none is named. The last resort is the study's first."""
        names = [method.name for method in self.methods]
        return next((name for name in PREFERRED_METHODS[purpose] if name in names), otherwise or names[0])

    @property
    def reference_method(self) -> str:
        """The name of the method that the others are tested against."""
        return self.reference or self.default_method("reference")

    @property
    def primary_method(self) -> str:
        """The name of the method that the report is about. It comes from the config, and never from the results."""
        names = [method.name for method in self.methods]
        compared = [name for pair in self.comparisons[:1] for name in pair if name in names]
        return compared[0] if compared else self.default_method("new text", otherwise=self.reference_method)
