"""What a table's columns mean: the usual names, and the user's own."""

import re
from collections.abc import Sequence
from typing import Any

from pydantic import ConfigDict, model_validator

from da4icl.settings.types import Strict, nulls_from_text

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


def column_key(name: str) -> str:
    return re.sub(r"[\W_]", "", name.casefold())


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
    def _known_keys(cls, given: Any) -> Any:
        return nulls_from_text(given, set(given)) if isinstance(given, dict) else given

    def names(self) -> dict[str, Sequence[str]]:
        """By meaning. A name from the config comes first; the usual ones still serve the corpus's other tables."""
        return {meaning: (*filter(None, [own]), *USUAL.get(meaning, [meaning])) for meaning, own in self}

    def meaning_of(self, name: str) -> str:
        """A column may be called by its meaning or by its header. An unknown one means itself."""
        known, key = self.names(), column_key(name)
        by_header = (meaning for meaning, names in known.items() if key in map(column_key, names))
        return name if name in known else next(by_header, name)

    def header_of(self, meaning: str) -> str:
        """The key of the header that is looked for first. Meanings that share it are one column."""
        return column_key(self.names().get(meaning, [meaning])[0])
