"""The groups of a study's settings: its labels, prompt, columns, corpora and report."""

import re
import unicodedata
from collections.abc import Sequence
from typing import Annotated, Any, Literal, Self

from pydantic import ConfigDict, field_validator, model_validator

from da4icl.settings.types import AudioSettings, Name, OrNone, Strict, nulls_from_text

# Each meaning's usual names, the most telling first.
USUAL: dict[str, Sequence[str]] = {
    "id": ("id", "adressfname", "filename", "file"),
    "text": ("text", "transcript"),
    "label": ("label", "dx", "diagnosis"),
    "participant": ("participant", "participantid"),
    "visit": ("visit",),
    "age": ("age",),
    "sex": ("sex", "gender"),
    "mmse": ("mmse",),
    "education": ("education", "educ", "yearsofeducation", "educationyears"),
}
# These say which transcript it is or what its label is, or are columns of transcripts.parquet.
NOT_MEASURED = (
    *("id", "text", "label", "participant", "visit", "corpus", "group", "fold", "overlap", "note", "synthetic"),
    *("further", "named_participant", "read_from"),
)
PLACEHOLDER = re.compile(r"\{(\w+)\}")
OF_TWO = ("positive", "negative")  # the placeholders that need exactly two labels
# The system text for all but the paper's classes, and for a user's own cohort.
ANY_TASK = (
    "You will read what someone said or wrote. Decide whether it points to {labels}. "
    "Begin your answer with exactly {labels}."
)


def column_key(name: str) -> str:
    """A header without its case, spaces and punctuation, by which headers are matched."""
    return re.sub(r"[\W_]", "", name.casefold())


def fill(template: str, **values: str) -> str:
    """Fills a template's placeholders in one sweep, so that braces inside the values stay text."""
    return PLACEHOLDER.sub(lambda match: values.get(match[1], match[0]), template)


def label_key(value: str) -> str:
    """The form in which labels and participants are matched: without case and spaces, and `1.0` as `1`."""
    composed = unicodedata.normalize("NFC", value)  # macOS decomposes the accents in a folder's name
    return re.sub(r"^(-?\d+)[.,]0+$", r"\1", "".join(composed.split()).casefold())


class Label(Strict):
    """One class."""

    name: Name
    """As the results show it."""
    text: Name
    """As the model sees it. By default the name."""
    aliases: tuple[str, ...] = ()
    """Further ways in which your files spell it."""

    @model_validator(mode="before")
    @classmethod
    def _text_from_name(cls, entry: Any) -> Any:
        if isinstance(entry, dict) and "name" in entry:
            return {"text": entry["name"]} | entry
        return entry

    @property
    def spellings(self) -> set[str]:
        """The key of each way to write the label."""
        return {label_key(spelling) for spelling in (self.name, self.text, *self.aliases)}


class PromptSettings(Strict):
    """The config's `prompt`: the texts that a prompt is made of."""

    system: str = (
        "You are a clinician with long experience in dementia care. You will read what a person said when asked to "
        'describe everything in the "Cookie Theft" picture of the Boston Diagnostic Aphasia Examination, a kitchen '
        "scene in which several things are going wrong. Decide whether the description points to {negative} or to "
        "{positive}. Begin your answer with exactly {negative} or {positive}."
    )
    """The instruction. By default it names the Cookie Theft picture if the labels are AD and HC, and else no task."""
    demo: str = "Here is the example: ##Text:<{text}> ##Answer: The condition of this description is -> {label}"
    """How an example is shown: `{text}`, an arrow, and `{label}`."""
    query: str = (
        "Now you should analyze the testing subject's description: ##Text:<{text}> "
        "##Answer: I think The condition of this description will be ->"
    )
    """How the transcript to be scored is shown. It holds `{text}` and ends on its arrow."""
    chat_template: Annotated[Literal["auto", "none"], OrNone] = "auto"
    """`none` gives plain text even where the model has a chat template."""
    answer_turn: Literal["user", "assistant"] = "assistant"
    """In whose turn of the chat the answer stands."""

    @model_validator(mode="after")
    def _placeholders(self) -> Self:
        for key, needed in {"system": [], "demo": ["text", "label"], "query": ["text"]}.items():
            held = [name for name in PLACEHOLDER.findall(getattr(self, key)) if name not in (*OF_TWO, "labels")]
            if held != needed:
                wanted = " and then ".join(f"{{{name}}} once" for name in needed) or "no placeholder"
                besides = "besides {positive}, {negative} and {labels}"
                raise ValueError(f"{key} must hold {wanted}, {besides}. It has {held}.")
        if re.search(r"\{text\}\s*\{label\}", self.demo) or self.query.rstrip().endswith("{text}"):
            raise ValueError("demo and query need an arrow, such as ->, after {text}: its last token is the anchor.")
        return self

    def for_classes(self, count: int) -> Self:
        """The prompt for this many classes. With more than two, the Cookie Theft text lists them all."""
        if count == 2 or self.system != PromptSettings().system:
            return self
        system = re.sub(r"\{negative\} or (to )?\{positive\}", "{labels}", self.system)
        return self.model_copy(update={"system": system})


class Columns(Strict):
    """The names of a table's columns, where they are not the usual ones. A further key is a covariate or the target."""

    model_config = ConfigDict(extra="allow")
    __pydantic_extra__: dict[str, str | None]

    id: str | None = None
    text: str | None = None
    label: str | None = None
    participant: str | None = None
    visit: str | None = None
    age: str | None = None
    sex: str | None = None
    mmse: str | None = None
    education: str | None = None

    @model_validator(mode="before")
    @classmethod
    def _known_keys(cls, columns: Any) -> Any:
        """Any key passes here. The study's settings know which further ones are used."""
        return nulls_from_text(columns, set(columns)) if isinstance(columns, dict) else columns

    def names(self) -> dict[str, Sequence[str]]:
        """Each meaning's headers. That from the config comes first; the usual ones still serve other tables."""
        names: dict[str, Sequence[str]] = {}
        for meaning, header in self:
            usual = USUAL.get(meaning, (meaning,))
            names[meaning] = (header, *usual) if header else usual
        return names

    def meaning_of(self, name: str) -> str:
        """What a column means, which may be called by its meaning or by its header. An unknown one means itself."""
        known = self.names()
        if name in known:
            return name
        for meaning, headers in known.items():
            if column_key(name) in map(column_key, headers):
                return meaning
        return name

    def header_of(self, meaning: str) -> str:
        """The key of the header that is looked for first. Meanings that share it are one column."""
        return column_key(self.names().get(meaning, [meaning])[0])


class Reading(Strict):
    """Settings that stand at the top of the config, and that a corpus may override."""

    cleaning: Annotated[Literal["speech", "none"], OrNone] = "speech"
    """`speech` keeps the participant's words alone. `none` leaves each text as it is, with no checks of speech."""
    speaker: str | None = None
    """The participant's code or name. By default `PAR`, or the one whose role is Participant."""
    speaker_file: Name | None = None
    """A table of `id` and `speaker`, where that differs from file to file."""
    one_speaker: bool = False
    """Says that every word in these files is the participant's. Without it, what may hold the examiner's is refused."""
    gem: str = "cookie"
    """The task or picture to keep, where there are several. Empty keeps all."""
    encoding: Name = "auto"
    """Of files that are not Unicode, such as `cp1250`. `auto` detects it."""
    pauses: bool = False
    """Keeps each pause of a CHAT file or a recording as `...`."""
    drop_phrases: tuple[Name, ...] = ()
    """The examiner's words, in text that does not mark speakers."""
    columns: Columns = Columns()
    """Your names for a table's columns, as in `{id: Subject, education: Years of school}`."""
    label_from: Literal["auto", "label_file", "folder", "group"] = "auto"
    """Where labels come from. With `auto`, all sources that name a class must agree."""
    ignore_labels: tuple[str, ...] = ()
    """Transcripts with these labels are left out. So is a class of that name, if two remain."""
    skip_unreadable: bool = False
    """Goes on without unreadable transcripts, and lists them."""
    audio: AudioSettings | None = None
    """Transcribes recordings. Without it they are passed over."""

    @property
    def is_speech(self) -> bool:
        return self.cleaning == "speech"

    @property
    def reading(self) -> "Reading":
        """The reading settings alone, of a corpus or a study."""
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
    """One entry of the config's `corpora`."""

    name: Name
    """As the results show it."""
    path: Name
    """A folder or a table, relative to the study."""
    label_file: Name | None = None
    """A table of ids with their labels and covariates."""


class ReportSettings(Strict):
    """The config's `report`."""

    transcripts: bool = False
    """Puts the transcripts' text into people.html."""
    details: bool = True
    """Writes people.html, and shows single words in report.html."""
    published: bool = False
    """Puts the paper's figures beside yours."""
    layers: bool = False
    """Writes layers.csv and its figure: what anchoring does at each layer, and how well that tells the classes."""
