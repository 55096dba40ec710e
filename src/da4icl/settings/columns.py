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
    """A header without its case, spaces and punctuation, by which headers are matched."""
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
