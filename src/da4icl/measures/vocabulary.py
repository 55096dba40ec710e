"""The settings `word_lists` and `content_units`: the user's own words to count."""

import unicodedata
from collections.abc import Mapping
from typing import Annotated, Any

from pydantic import BeforeValidator

from da4icl.corpus.formats.cleaning import normalise
from da4icl.corpus.words import words_of
from da4icl.errors import suggest
from da4icl.measures.english import CONTENT_UNITS
from da4icl.measures.matching import ANY_ENDING
from da4icl.measures.text import SENTENCE_END, TEXT_MEASURES
from da4icl.measures.timing import TIME_MEASURES
from da4icl.settings.types import MOST, Strict

UNITS = "content_units"
UNIT_RATE = "content_unit_rate"
# The other columns of measures.csv. A list may take the place of a built-in one, such as `pronouns`.
TAKEN = {"corpus", "id", "label", "note", UNITS, UNIT_RATE} | {m.name for m in (*TEXT_MEASURES, *TIME_MEASURES)}

Lists = dict[str, tuple[str, ...]]  # the entries of each, by its name


def _as_text(value: Any, what: str) -> str:
    """A name or an entry. YAML has made something else of no, on, null and 007 before they come here."""
    if isinstance(value, bool) or value is None:
        raise ValueError(
            f"{what} was read as {str(value).lower().replace('none', 'null')}, as YAML reads an empty one and words "
            "such as no, yes, on, off and null. Put the word in quotes."
        )
    if isinstance(value, int | float):
        raise ValueError(
            f"{what} was read as the number {value}, which may not be how it is spelled. Put it in quotes."
        )
    if not isinstance(value, str):
        raise ValueError(f"{what} should be a word or a phrase, not {value!r}. Put it in quotes.")
    return value


def _entry(value: Any, name: str) -> str:
    """An entry in the form of a cleaned text, so that case and the encoding of accents do not matter."""
    entry = normalise(_as_text(value, f"an entry of '{name}'"))
    beginning = entry.removesuffix(ANY_ENDING)
    if not words_of(entry):
        raise ValueError(f"'{name}' has the entry '{value}', which holds no word. Remove it.")
    if ANY_ENDING in beginning or (beginning != entry and beginning.endswith(" ")):
        raise ValueError(f"'{name}' has the entry '{value}'. A * can only end an entry's last word, as in sapat*.")
    if SENTENCE_END.search(entry.rstrip(".?!。？！")) or any(comma in entry for comma in ",，、;"):
        raise ValueError(
            f"'{name}' has the entry '{value}', with punctuation between its words. Write a phrase without it, "
            "and several entries as a list, such as [here, over there]."
        )
    return entry


def _lists(given: Any, example: str) -> Lists:
    if not isinstance(given, Mapping):
        raise ValueError(f"should give each name its words, as in {example}, not {given!r}.")
    if len(given) > MOST:
        raise ValueError(f"it has {len(given):,} names, and the limit is {MOST:,}. Remove some.")
    lists: Lists = {}
    for key, entries in given.items():
        name = unicodedata.normalize("NFC", _as_text(key, "a name")).strip()
        if not name[:1].isalnum() or not name.isprintable():
            raise ValueError(f"the name {key!r} should begin with a letter or a digit, and be one line. Rename it.")
        if name.casefold() in map(str.casefold, lists):
            raise ValueError(f"the name '{name}' stands twice. Rename one.")
        if not isinstance(entries, list | tuple) or not entries:
            raise ValueError(f"'{name}' should be a list of one word or more, as in {example}.")
        lists[name] = tuple(dict.fromkeys(_entry(entry, name) for entry in entries))
    return lists


def _word_lists(given: Any) -> Lists:
    lists = _lists({} if given is None else given, "{deictics: [here, over there]}")
    for name in lists:
        if name.casefold() in TAKEN:
            raise ValueError(f"'{name}' is the name of another column of measures.csv. Rename the list.")
    return lists


def _content_units(given: Any) -> str | Lists | None:
    if given is None or given == {}:
        return None
    if not isinstance(given, str):
        return _lists(given, "{slipper: [slipper*, shoe*], ball: [ball]}")
    if given not in CONTENT_UNITS:
        raise ValueError(
            f"'{given}' is not built in. {suggest(given, CONTENT_UNITS)} "
            "Or give each unit its words, as in {slipper: [slipper*, shoe*]}."
        )
    return given


class Vocabulary(Strict):
    """The words that a study counts. They stand at the top of the config; the method `measures` may have its own."""

    word_lists: Annotated[Lists, BeforeValidator(_word_lists)] = {}  # noqa: RUF012  # pydantic copies it
    """Words to count, by a name for each list, as in `{deictics: [here, over there]}`. An entry may end in `*`."""
    content_units: Annotated[str | Lists | None, BeforeValidator(_content_units)] = None
    """What a full description mentions: `cookie-theft`, or each unit's words, as in `{ball: [ball, dance]}`."""

    @property
    def vocabulary(self) -> "Vocabulary":
        """These two settings alone, of a study or a method."""
        return Vocabulary(word_lists=self.word_lists, content_units=self.content_units)
