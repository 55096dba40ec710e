"""The settings `word_lists` and `content_units`, and the measures that count their words.

An entry of a list is a word or a phrase, and may end in `*`. The built-in English lists are model-written.
"""

import re
import unicodedata
from collections.abc import Iterable, Iterator, Mapping
from functools import lru_cache
from typing import Annotated, Any

from pydantic import BeforeValidator

from da4icl.corpus.words import normalise, words_of
from da4icl.errors import some, suggest
from da4icl.measures.speech import SENTENCE_END, TEXT_MEASURES, TIME_MEASURES, Measure, Speech
from da4icl.settings.types import MOST, Strict

ANY_ENDING = "*"
UNITS = "content_units"
UNIT_RATE = "content_unit_rate"
# The other columns of measures.csv. A list may take the place of a built-in one, such as `pronouns`.
TAKEN = {"corpus", "id", "label", "note", UNITS, UNIT_RATE} | {m.name for m in (*TEXT_MEASURES, *TIME_MEASURES)}

Lists = dict[str, tuple[str, ...]]  # the entries of each, by its name


def _entries(text: str) -> tuple[str, ...]:
    return tuple(entry.strip() for entry in text.split(","))


ENGLISH_LISTS = {
    "pronouns": _entries(
        "i, me, my, mine, myself, you, your, yours, yourself, yourselves, he, him, his, himself, she, her, hers, "
        "herself, it, its, itself, we, us, our, ours, ourselves, they, them, their, theirs, themselves, "
        "i'*, you'*, he'*, she'*, it'*, we'*, they'*"
    ),
    "vague_words": _entries(
        "thing, things, thing's, thingy, thingies, thingam*, thingum*, something, something's, anything, stuff, "
        "someone, someone's, somebody, somebody's, somewhere, someplace, somehow, whatever, whatnot, whatsit, "
        "whatcha*, doohickey, doodad"
    ),
}

CONTENT_UNITS = {
    "cookie-theft": {
        # Subjects
        "boy": _entries("boy, boys, boy's, son, son's, brother*, lad, lad's"),
        "girl": _entries("girl*, daughter*, sister*, lass"),
        "woman": _entries("woman*, mother*, lady*, mom, mom's, mommy, mum, mum's, mummy, mama, momma, housewife, wife"),
        # Places
        "kitchen": _entries("kitchen*"),
        "outside": _entries("outside, outdoors, garden*, yard*, backyard, lawn*, path*, driveway, tree, trees, bush*"),
        # Objects
        "cookie": _entries("cookie*, cooky, biscuit*"),
        "jar": _entries("jar, jars, jar's, tin, canister"),
        "stool": _entries("stool*, footstool, stepstool, ladder, stepladder"),
        "cupboard": _entries("cupboard*, cabinet*, shelf, shelves"),
        "sink": _entries("sink, sinks, sink's, basin"),
        "tap": _entries("tap, taps, tap's, faucet*, spigot*"),
        "water": _entries("water, water's"),
        "dishes": _entries("dish, dishes, plate*, cup, cups, saucer*"),
        "dishcloth": _entries("dishcloth*, cloth, towel*, dishtowel*, rag, dishrag"),
        "window": _entries("window*"),
        "curtains": _entries("curtain*, drape*"),
        "counter": _entries("counter, counters, countertop, worktop"),
        "floor": _entries("floor, floor's"),
        # Actions
        "taking cookies": _entries("take, takes, taking, took, steal*, stole*, grab*, snitch*, swip*, sneak*"),
        "stool falling": _entries("fall*, fell, tip, tips, tipping, tipped, toppl*, wobbl*, tilt*, teeter*"),
        "girl asking": _entries("reach*, ask*, hand up, hand out, shush*, shh*"),
        "washing up": _entries("wash*, dry, dries, drying, dried, wipe*, wiping, doing dishes, doing the dishes"),
        "overflowing": _entries(
            "overflow*, overrun*, spill*, spilt, flood*, splash*, running over, running out, pour*"
        ),
        "not noticing": _entries(
            "daydream*, oblivious, unaware, unconcerned, distracted, ignor*, not notic*, doesn't notice, "
            "hasn't noticed, not paying attention, isn't paying attention, no attention"
        ),
    }
}


# Reading the settings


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
            raise ValueError(f"the name '{name}' appears twice. Rename one.")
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
    """Named lists of words or phrases to count, as in `{deictics: [here, over there]}`. An entry may end in `*` for any
    ending. Case does not matter, but accents do."""
    content_units: Annotated[str | Lists | None, BeforeValidator(_content_units)] = None
    """The things that a full description mentions: `cookie-theft`, or each one's words, as in `{ball: [ball, dance]}`.
    They are matched by words, and not by meaning."""

    @property
    def vocabulary(self) -> "Vocabulary":
        """These two settings alone, of a study or a method."""
        return Vocabulary(word_lists=self.word_lists, content_units=self.content_units)


# Counting


def _pattern(entry: str) -> str:
    pattern = re.escape(" ".join(words_of(entry)))
    if entry.endswith(f"'{ANY_ENDING}"):  # as in she'*, where the apostrophe belongs to the beginning
        pattern += "'"
    return pattern + r"\S*" if entry.endswith(ANY_ENDING) else pattern


def _any_of(entries: Iterable[str]) -> re.Pattern[str]:
    """Finds entries in `Speech.lines`. The longest wins, no word counts twice, and no phrase spans two sentences."""
    longest_first = sorted(entries, key=lambda entry: -len(words_of(entry)))
    return re.compile(rf" (?:{'|'.join(map(_pattern, longest_first))})(?!\S)")


def _list_measure(name: str, title: str, definition: str, entries: tuple[str, ...] | None = None) -> Measure:
    """The rate of the user's entries, or else of the English list of this name."""
    pattern = _any_of(entries or ENGLISH_LISTS[name])

    def rate(speech: Speech) -> float | None:
        return speech.per_100_words(len(pattern.findall(speech.lines))) if entries or speech.is_english else None

    return Measure(name, title, f"{definition}, per 100 words.", rate)


def _unit_measures(units: str | Lists) -> Iterator[Measure]:
    """How many of these units are mentioned, and their rate. A name stands for a built-in English set."""
    patterns = list(map(_any_of, (CONTENT_UNITS[units] if isinstance(units, str) else units).values()))

    def count(speech: Speech) -> int | None:
        if isinstance(units, str) and not speech.is_english:
            return None
        return sum(bool(pattern.search(speech.lines)) for pattern in patterns)

    def rate(speech: Speech) -> float | None:
        mentioned = count(speech)
        return None if mentioned is None else speech.per_100_words(mentioned)

    definition = f"How many of the {len(patterns)} things that a full description has are mentioned."
    yield Measure(UNITS, "Content units", definition, count, decimals=0)
    definition = "The content units that are mentioned, per 100 words."
    yield Measure(UNIT_RATE, "Content units per 100 words", definition, rate)


@lru_cache(maxsize=32)
def _measures(vocabulary_json: str) -> list[Measure]:
    """Equal lists give the very same measures, so that their cached values are found again."""
    vocabulary = Vocabulary.model_validate_json(vocabulary_json)
    measures = [
        *TEXT_MEASURES,
        _list_measure("pronouns", "Pronouns", "Personal and possessive pronouns"),
        _list_measure("vague_words", "Vague words", "Words such as “thing” and “stuff”"),
    ]
    for name, entries in vocabulary.word_lists.items():
        measures.append(_list_measure(name, name, f"Your list ({some(entries, 4)})", entries))
    if vocabulary.content_units:
        measures += _unit_measures(vocabulary.content_units)
    return [*measures, *TIME_MEASURES]


def measures_of(vocabulary: Vocabulary) -> dict[str, Measure]:
    """A study's measures by name, in the order of measures.csv. A user's list replaces a built-in one of its name."""
    return {measure.name: measure for measure in _measures(vocabulary.vocabulary.model_dump_json())}
