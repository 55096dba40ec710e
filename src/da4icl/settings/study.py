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
    """The class's name in the results."""
    text: Name
    """The words that the model sees. The default is the name."""
    aliases: tuple[str, ...] = ()
    """Other ways in which your files spell the class."""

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
    """The instruction. The default names the Cookie Theft picture if the labels are AD and HC, and otherwise no
    task."""
    demo: str = "Here is the example: ##Text:<{text}> ##Answer: The condition of this description is -> {label}"
    """The template of a demo. It holds `{text}`, an arrow such as `->`, and `{label}`."""
    query: str = (
        "Now you should analyze the testing subject's description: ##Text:<{text}> "
        "##Answer: I think The condition of this description will be ->"
    )
    """The template of the transcript to be scored. It holds `{text}` and ends with its arrow."""
    chat_template: Annotated[Literal["auto", "none"], OrNone] = "auto"
    """`none` gives plain text even where the model has a chat template."""
    answer_turn: Literal["user", "assistant"] = "assistant"
    """The turn of the chat in which the model answers."""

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
    """`speech` keeps only the participant's words. `none` leaves each text as it is, and skips all checks and measures
    of speech."""
    speaker: str | None = None
    """The participant's code or name. The default is `PAR`, or the speaker whose role is Participant."""
    speaker_file: Name | None = None
    """A table of `id` and `speaker`, for when the participant's code differs from file to file."""
    one_speaker: bool = False
    """States that only the participant speaks. Without it, files that may hold the examiner's words are refused."""
    gem: str = "cookie"
    """The task or picture to keep, in files that have several. An empty value keeps them all."""
    encoding: Name = "auto"
    """The encoding of files that are not Unicode, such as `cp1250`. `auto` detects it."""
    pauses: bool = False
    """Keeps each pause of a CHAT file or a recording as `...`."""
    drop_phrases: tuple[Name, ...] = ()
    """Phrases to remove, such as the examiner's in a text that does not mark speakers."""
    columns: Columns = Columns()
    """Your names for a table's columns, as in `{id: Subject, education: Years of school}`."""
    label_from: Literal["auto", "label_file", "folder", "group"] = "auto"
    """Where labels come from. With `auto`, all sources that name a class must agree."""
    ignore_labels: tuple[str, ...] = ()
    """Leaves out the transcripts with these labels. A class of that name is dropped too, if two classes remain."""
    skip_unreadable: bool = False
    """Continues without unreadable transcripts, and lists them."""
    audio: AudioSettings | None = None
    """Turns on the transcription of recordings. Without it, they are skipped."""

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
    """The corpus's name in the results."""
    path: Name
    """A folder or a table, relative to the study."""
    label_file: Name | None = None
    """A table of ids with their labels and covariates."""


class ReportSettings(Strict):
    """The config's `report`."""

    transcripts: bool = False
    """Puts the transcripts' text into people.html."""
    details: bool = True
    """With `false`, people.html is not written, and the report names no single words."""
    published: bool = False
    """Shows the paper's figures beside yours, for corpora named `train`, `test`, `lu` and `pitt`."""
    layers: bool = False
    """Writes layers.csv and its figure, which show what anchoring does at each layer."""
