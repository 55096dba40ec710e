"""A study's config as validated types. The defaults here are those that `config.yaml` shows."""

import re
from contextlib import suppress
from itertools import combinations
from typing import TYPE_CHECKING, Annotated, Any, Literal, Self

from pydantic import Field, SerializeAsAny, ValidationError, field_validator, model_validator

from da4icl.errors import repeated, suggest
from da4icl.settings.audio import AudioSettings
from da4icl.settings.columns import NOT_MEASURED, USUAL, Columns
from da4icl.settings.defaults import Anchoring, Deciding
from da4icl.settings.model import ModelSettings
from da4icl.settings.types import MOST, Name, OrNone, Positive, Strict

if TYPE_CHECKING:
    from da4icl.methods.base import Method
else:
    Method = Deciding

PLACEHOLDER = re.compile(r"\{(\w+)\}")
UNREADABLE = "unreadable"
MOST_LABELS = 100
OF_TWO = ("positive", "negative")  # the placeholders that need exactly two labels


def fill(template: str, **values: str) -> str:
    """One sweep over the template, so that braces inside the values stay text."""
    return PLACEHOLDER.sub(lambda found: values.get(found[1], found[0]), template)


def label_key(value: str) -> str:
    """Labels and participants match whatever their case and spacing, and `1.0` is `1`."""
    return re.sub(r"^(-?\d+)[.,]0+$", r"\1", "".join(value.split()).casefold())


class Label(Strict):
    name: Name
    """As the results show it."""
    text: Name
    """As the model sees it. By default the name."""
    aliases: tuple[str, ...] = ()
    """Further ways in which your files spell it."""

    @model_validator(mode="before")
    @classmethod
    def _text_from_name(cls, given: Any) -> Any:
        return {"text": given["name"]} | given if isinstance(given, dict) and "name" in given else given

    @property
    def spellings(self) -> set[str]:
        return {label_key(spelling) for spelling in (self.name, self.text, *self.aliases)}


class PromptSettings(Strict):
    system: str = (
        "You are a clinician with long experience in dementia care. You will read what a person said when asked to "
        'describe everything in the "Cookie Theft" picture of the Boston Diagnostic Aphasia Examination, a kitchen '
        "scene in which several things are going wrong. Decide whether the description points to {negative} or to "
        "{positive}. Begin your answer with exactly {negative} or {positive}."
    )
    """The instruction. `{labels}` lists the classes' texts; of two, so do `{positive}` and `{negative}`."""
    demo: str = "Here is the example: ##Text:<{text}> ##Answer: The condition of this description is -> {label}"
    """How an example is shown: `{text}`, an arrow, and `{label}`."""
    query: str = (
        "Now you should analyze the testing subject's description: ##Text:<{text}> "
        "##Answer: I think The condition of this description will be ->"
    )
    """How the transcript to be scored is shown. It holds `{text}` and ends on its arrow."""
    chat_template: Annotated[Literal["auto", "none"], OrNone] = "auto"
    """`none` gives plain text even where the model has a chat template."""
    answer_turn: Literal["user", "assistant"] = "user"
    """In whose turn of the chat the answer stands. `init` writes `assistant`."""

    @model_validator(mode="after")
    def _placeholders(self) -> Self:
        for key, needed in {"system": [], "demo": ["text", "label"], "query": ["text"]}.items():
            found = [name for name in PLACEHOLDER.findall(getattr(self, key)) if name not in (*OF_TWO, "labels")]
            if found != needed:
                wanted = " and then ".join(f"{{{name}}} once" for name in needed) or "no placeholder"
                besides = "besides {positive}, {negative} and {labels}"
                raise ValueError(f"{key} must hold {wanted}, {besides}. It has {found}.")
        if re.search(r"\{text\}\s*\{label\}", self.demo) or self.query.rstrip().endswith("{text}"):
            raise ValueError("demo and query need an arrow, such as ->, after {text}: its last token is the anchor.")
        return self

    def for_classes(self, count: int) -> Self:
        """With more than two, the default system text lists them all."""
        if count == 2 or self.system != PromptSettings().system:
            return self
        return self.model_copy(
            update={"system": re.sub(r"\{negative\} or (to )?\{positive\}", "{labels}", self.system)}
        )


class Reading(Strict):
    """Settings that stand at the top of the config, and that a corpus may override."""

    speaker: str | None = None
    """The participant's code or name. By default `PAR`, or the one whose role is Participant."""
    speaker_file: Name | None = None
    """A table of `id` and `speaker`, where that differs from file to file."""
    gem: str = "cookie"
    """The task or picture to keep, where there are several. Empty keeps all."""
    encoding: Name = "auto"
    """Of files that are not Unicode, such as `cp1250`. `auto` guesses, and warns."""
    pauses: bool = False
    """Keeps each pause of a CHAT file or a recording as `...`."""
    drop_phrases: tuple[Name, ...] = ()
    """The examiner's words, in text that does not mark speakers."""
    columns: Columns = Columns()
    """Your names for a table's columns, as in `{id: Subject, education: Years of school}`."""
    label_from: Literal["auto", "label_file", "folder", "group"] = "auto"
    """Where labels come from. `auto` takes the first source that has one."""
    ignore_labels: tuple[str, ...] = ()
    """Transcripts with these labels are left out. So is a class of that name, if two remain."""
    skip_unreadable: bool = False
    """Goes on without unreadable transcripts, and lists them."""
    audio: AudioSettings | None = None
    """Transcribes recordings. Without it they are passed over."""

    @property
    def reading(self) -> "Reading":
        """These settings alone, of a corpus or a study."""
        return Reading(**{key: getattr(self, key) for key in Reading.model_fields})

    @field_validator("encoding")
    @classmethod
    def _known_encoding(cls, name: str) -> str:
        try:
            "".encode("utf-8" if name == "auto" else name)
        except (LookupError, ValueError):
            raise ValueError(f"'{name}' is not an encoding. Give auto, or one such as cp1250 or mac_roman.") from None
        return name


class CorpusSettings(Reading):
    name: Name
    """As the results show it."""
    path: Name
    """A folder or a table, relative to the study."""
    label_file: Name | None = None
    """A table of ids with their labels and covariates."""


class ReportSettings(Strict):
    transcripts: bool = False
    """Puts the transcripts' text into report.html."""
    published: bool = False
    """Puts the paper's figures beside yours."""


class Settings(Anchoring, Reading):
    model: ModelSettings = ModelSettings()
    """The language model."""
    labels: tuple[Label, ...] = (
        Label(name="AD", text="Alzheimer's Disease", aliases=("cd", "dementia", "ProbableAD", "PossibleAD", "1")),
        Label(name="HC", text="HEALTHY CONTROL", aliases=("cc", "cn", "control", "0")),
    )
    """The classes: two or more. Of two, the first is the positive one."""
    target: Name = "label"
    """What is predicted: `label`, or a numeric column such as `mmse`."""
    covariates: tuple[Name, ...] = ("age", "sex")
    """Columns that might explain the result without the words."""
    corpora: tuple[CorpusSettings, ...] = (
        CorpusSettings(name="train", path="examples/train"),
        CorpusSettings(name="test", path="examples/test", label_file="examples/test-labels.csv"),
    )
    """The sets of transcripts. Each may override the reading settings."""
    support: Name = "train"
    """The corpus that methods learn from. Every other one is evaluated."""
    folds: Annotated[Positive, Field(ge=2, le=MOST)] | None = None
    """Cross-validates the support corpus in this many folds. It may then be the only corpus."""
    fold_file: Name | None = None
    """A table of `id` and `fold`, in place of drawn folds."""
    prompt: PromptSettings = PromptSettings()
    """What the language model reads."""
    max_transcript_tokens: Positive | None = None
    """Cuts each transcript to this many tokens."""
    # `parse_settings` fills these in, from entries that may be names or sweeps.
    methods: tuple[SerializeAsAny[Method], ...] = ()
    """Names of methods, or entries with `use`, `name`, `sweep` and the method's own settings."""
    reference: str | None = None
    """The method that the others are tested against. By default `icl-dcr`, or else the first."""
    comparisons: tuple[tuple[str, str], ...] = ()
    """The primary comparisons, as pairs of names. By default each method against `reference`."""
    shards: Annotated[Positive, Field(le=256)] = 1
    """The jobs to split the queries or the recordings over, to use several GPUs."""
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
    def _only_corpus_is_the_support(cls, given: Any) -> Any:
        match given:
            case {"corpora": [{"name": name}]}:
                return {"support": name} | given
        return given

    @model_validator(mode="before")
    @classmethod
    def _without_ignored_classes(cls, given: Any) -> Any:
        """A class whose name is in `ignore_labels` goes, with all its spellings, if two are left."""
        match given:
            case {"labels": [_, _, _, *_] as entries, "ignore_labels": [*ignored]}:
                with suppress(ValidationError):  # which the field reports, with its place
                    labels, names = list(map(Label.model_validate, entries)), {label_key(str(name)) for name in ignored}
                    gone = [label for label in labels if label_key(label.name) in names]
                    if len(kept := [label for label in labels if label not in gone]) > 1:
                        spellings = [spelling for label in gone for spelling in (label.text, *label.aliases)]
                        return given | {"labels": kept, "ignore_labels": [*ignored, *spellings]}
        return given

    @model_validator(mode="after")
    def _corpora(self) -> Self:
        names = [corpus.name for corpus in self.corpora]
        if twice := repeated(names):
            raise ValueError(f"corpora: two are named '{twice[0]}'. Rename one.")
        if len(names) < (1 if self.folds else 2):
            raise ValueError("corpora: give the support corpus and at least one to evaluate, or one and `folds: 5`.")
        if self.fold_file and not self.folds:
            raise ValueError("fold_file: also set `folds` to the number of folds in it.")
        if self.support not in names:
            raise ValueError(f"support: no corpus is named '{self.support}'. {suggest(self.support, names)}")
        return self

    @field_validator("comparisons", mode="before")
    @classmethod
    def _pairs(cls, given: Any) -> Any:
        if not (isinstance(given, list | tuple) and all(isinstance(p, list | tuple) and len(p) == 2 for p in given)):
            raise ValueError("should be a list of pairs of methods, such as [[da4icl, icl-dcr]].")
        return given

    @model_validator(mode="after")
    def _prompt_suits_the_labels(self) -> Self:
        for key, template in self.prompt.for_classes(len(self.labels)) if len(self.labels) > 2 else ():
            if found := [name for name in PLACEHOLDER.findall(template) if name in OF_TWO]:
                raise ValueError(
                    f"prompt.{key}: {{{found[0]}}} needs two labels, and there are {len(self.labels)}. "
                    "Write {labels}, which lists them all."
                )
        return self

    @model_validator(mode="after")
    def _columns_are_used(self) -> Self:
        for key, names in {"covariates": self.covariate_names, "target": filter(None, [self.quantity])}.items():
            if refused := [name for name in names if name in NOT_MEASURED]:
                raise ValueError(
                    f"{key}: '{refused[0]}' is not a measurement here. Name another column; or if yours is so called, "
                    "give it a name of your own in `columns`."
                )
        for place, own in (
            {"": self.columns} | {f"corpora[{n}].": c.columns for n, c in enumerate(self.corpora)}
        ).items():
            used = (*self.covariate_names, self.quantity)
            if unknown := [key for key, _ in own if key not in USUAL and self.meaning_of(key) not in used]:
                raise ValueError(
                    f"{place}columns: unknown key '{unknown[0]}'. {suggest(unknown[0], USUAL)} "
                    "A key of your own must also stand in `covariates` or `target`."
                )
        return self

    def meaning_of(self, column: str) -> str:
        """The one name of a column, however the config spells it: that of its first mention as target or covariate."""
        support = next((c for c in self.corpora if c.name == self.support and "columns" in c.model_fields_set), self)
        columns = support.columns
        meaning = columns.meaning_of(column)
        mentioned = map(columns.meaning_of, (self.target, *self.covariates))
        return next((name for name in mentioned if columns.header_of(name) == columns.header_of(meaning)), meaning)

    @property
    def quantity(self) -> str | None:
        """The number that is predicted in place of the label."""
        return None if (meaning := self.meaning_of(self.target)) == "label" else meaning

    @property
    def covariate_names(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(map(self.meaning_of, self.covariates)))

    @property
    def label_names(self) -> tuple[str, ...]:
        return tuple(label.name for label in self.labels)

    @property
    def parts(self) -> list[Method]:
        """Every method that gives scores of its own: a blend stands for its parts."""
        return list(dict.fromkeys(part for method in self.methods for part in method.parts))

    def model_of(self, method: Method) -> ModelSettings:
        return method.own_model or self.model

    @property
    def reference_method(self) -> str:
        names = [method.name for method in self.methods]
        return self.reference or ("icl-dcr" if "icl-dcr" in names else names[0])
