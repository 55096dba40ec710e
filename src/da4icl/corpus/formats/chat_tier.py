"""Cleans one main tier of CHAT: keeps what was said, disfluencies included, and drops what a transcriber added."""

import re
import unicodedata
from collections.abc import Iterable

from da4icl.corpus.formats.cleaning import PAUSE, normalise
from da4icl.delivery import Delivery, Spans

MOST_REPEATS = 1000
MOST_ADDED = 100_000  # characters that repeats may add to a transcript

# A time bullet: 1200_3400 between control characters, or an old %snd:"file"_1200_3400. An editor may have lost the
# control characters, or shown them as dots.
_BULLET = re.compile(
    r'\x15[^\x15]*\x15|[•·]\d+_\d+[•·]|[•·]?%(?:mov|snd):"[^"]{0,200}"_\d+_\d+[•·]?|(?<!\S)\d+_\d+(?!\S)'
)
_BULLET_TIMES = re.compile(r"(?<!\d)(?P<start>\d{1,9})_(?P<end>\d{1,9})\D?\D?$")  # milliseconds, at a bullet's end
_FILLER = re.compile(r"\W*&-.*|.*@fp\b.*")  # &-uh, or the older uh@fp
_TOKEN = re.compile(
    r"""
    (?P<bracket> \[ [^\[\]]* \] )                      # [/], [: boy], [x 3]
    | (?P<pause> \( (?: \.{1,3} | [\d:]*\d\.\d* ) \) )  # (..) or (1.5)
    | (?P<end> \+ ["/!.?]{0,4} [.?!] )                  # +... or +/.
    | (?P<linker> (?<!\S) \+ [<+,"^≈≋] )                 # +< and other marks of how a turn begins
    | (?P<open> [<‹] ) | (?P<close> [>›] )
    | (?P<stray> [\[\]\x15] )
    | (?P<comma> [,‡„，、،] )
    | (?P<stop> [.?!。？！؟] )
    # A word runs up to any of the above. A stop inside it, as in a.m, is part of it.
    | (?P<word> (?: (?! \(\.{1,3}\) | \+["/!.?]{1,4}(?!\w) ) [^\s\[\]<>‹›\x15,‡„，、،.?!。？！؟] | [.?!](?=\w) )+ )
    """,
    re.VERBOSE,
)
_STOPS = {".": ".", "?": "?", "!": "!", "。": ".", "？": "?", "！": "!", "؟": "?"}
# Marks of stress, laughter and yawning that Unicode counts as letters.
_LETTER_MARKS = dict.fromkeys(map(ord, "ˈˌːˑἩἡΫ"))


class MalformedTier(ValueError):
    """A tier breaks the rules of CHAT. The message says how, without the file."""


def _is_part_of_word(character: str) -> bool:
    return character in " '-" or unicodedata.category(character).startswith(("L", "M", "N"))


def _spoken_words(word: str) -> list[str]:
    """The words that one CHAT word stands for."""
    word = re.sub(r"[⌈⌉⌊⌋]\d?", "", word)  # marks of overlapping speech
    if re.search(r"&[=*{}]", word) or re.match(r"\W*0", word):  # events, other speakers, and what was not said
        return []
    word = re.split(r"[@$]", word, maxsplit=1)[0]  # without a marker of its form or its part of speech
    # A repeated segment, as in ↫b-b↫boy, is a fragment for each time that it was said.
    word = re.sub("↫([^↫]*)↫", lambda segment: f" {segment[1].replace('-', ' ')} ", word)
    word = re.sub("[_+]", " ", word.replace("’", "'").translate(_LETTER_MARKS))
    letters = "".join(filter(_is_part_of_word, word))
    parts = (part.strip("-").lower() for part in letters.split())
    return ["xxx" if part in ("xx", "yy", "yyy") else part for part in parts if part.strip("'") and part != "www"]


def _times_said(bracket: str) -> int | None:
    """The N of a bracket [x N], or None for any other bracket."""
    if not re.match(r"\[\s*[x×](?![^\W\d])", bracket, re.IGNORECASE):
        return None
    count = re.fullmatch(r"\[\s*[x×]\s*(\d{1,9})\s*\]", bracket, re.IGNORECASE)
    if not count or not 1 <= int(count[1]) <= MOST_REPEATS:
        raise MalformedTier(f"a repetition must be [x N] with N from 1 to {MOST_REPEATS:,}")
    return int(count[1])


def _is_word(item: str) -> bool:
    return item not in (".", "?", "!", ",", PAUSE)


def _items(tier: str, pauses: bool) -> list[str]:
    """Words and punctuation, with repetitions written out."""
    items: list[str] = []
    groups: list[int] = []  # where each open <group> starts
    added_characters = 0
    scope = 0  # where the word or group starts that a following bracket is about
    for token in _TOKEN.finditer(_BULLET.sub(" ", tier)):
        text = token[0]
        match token.lastgroup:
            case "bracket":
                if times := _times_said(text):
                    repeated = items[scope:] if times > 1 else []
                    added_characters += sum(len(item) + 1 for item in repeated) * (times - 1)
                    if added_characters > MOST_ADDED:
                        raise MalformedTier(f"its repetitions come to over {MOST_ADDED:,} characters")
                    items += repeated * (times - 1)
            case "pause" if pauses:
                items.append(PAUSE)
            case "end":
                items.append(text[-1])
            case "open":
                groups.append(len(items))
            case "close":
                if not groups:
                    raise MalformedTier(f"a {text} closes no group")
                scope = groups.pop()
            case "stray":
                raise MalformedTier("a square bracket or a time bullet is not closed, or not opened")
            case "comma":
                items.append(",")
            case "stop":
                items.append(_STOPS[text])
            case "word":
                scope = len(items)
                items += _spoken_words(text)
    if groups:
        raise MalformedTier("a < opens a group that is not closed")
    return items


def clean_tier(tier: str, pauses: bool = False) -> str:
    """An utterance as plain text; empty if it has no word."""
    parts: list[str] = []
    for item in _items(unicodedata.normalize("NFC", tier), pauses):
        if _is_word(item) or item == PAUSE:
            parts.append(normalise(item))
        elif parts and parts[-1] != PAUSE and parts[-1][-1] not in ".?!":
            parts[-1] = parts[-1].rstrip(",") + item
        elif parts and parts[-1] == PAUSE and item != ".":
            parts[-1] += item
    return " ".join(parts) if any(part.strip(".?!,") for part in parts) else ""


def marks_in_tiers(tiers: Iterable[str]) -> Delivery:
    """The pauses and fillers that a transcriber marked in these tiers."""
    pauses = 0
    fillers = []
    for tier in tiers:
        for token in _TOKEN.finditer(_BULLET.sub(" ", unicodedata.normalize("NFC", tier))):
            if token.lastgroup == "pause":
                pauses += 1
            elif token.lastgroup == "word" and _FILLER.fullmatch(token[0]):
                fillers.append(" ".join(_spoken_words(token[0])))
    return Delivery(pauses=pauses, marked_fillers=tuple(filter(None, fillers)))


def times_of_tier(tier: str) -> Spans:
    """When a tier's time bullets say that it was spoken. One that does not end after its start says nothing."""
    spans = []
    for bullet in _BULLET.findall(tier):
        times = _BULLET_TIMES.search(bullet)
        if times and int(times["start"]) < int(times["end"]):
            spans.append((int(times["start"]) / 1000, int(times["end"]) / 1000))
    return tuple(spans)
