"""The form that every transcript takes, whatever it was read from."""

import re
import unicodedata
from collections.abc import Sequence

import regex

from da4icl.corpus.words import spaced, words_of

PAUSE = "..."  # a silence, in a cleaned text

_AS_TYPED = str.maketrans({"’": "'", "‘": "'", "“": '"', "”": '"', "…": "...", "\u200b": None, "\ufeff": None})
TERMINAL_COLOURS = re.compile(r"\x1b\[[\d;]*m")
_CONTROLS = re.compile(r"[\x00-\x1f\x7f]")
_WORD_END = "\x01"  # no cleaned text has it, so it can be put between words and taken out again
_LOOSE_PUNCTUATION = re.compile(r" (?=[.?!,]+(?: |$))")  # the space in `the boy .`


def normalise(text: str) -> str:
    """Lower case, single spaces, straight quotes, and `.?!,` attached to the word before."""
    text = _CONTROLS.sub(" ", TERMINAL_COLOURS.sub("", text))
    text = " ".join(unicodedata.normalize("NFC", text).translate(_AS_TYPED).lower().split())
    return _LOOSE_PUNCTUATION.sub("", text)


def drop_phrases(text: str, phrases: Sequence[str]) -> str:
    """Removes whole phrases from a cleaned text, with the punctuation that ends them."""
    for phrase in sorted(phrases, key=len, reverse=True):
        words = regex.findall(r"[\w']+", spaced(normalise(phrase)))
        if not words:
            continue
        # The words with spaces or commas between them, not inside longer words, and then any punctuation.
        any_spacing = f"[ ,，、{_WORD_END}]+".join(map(regex.escape, words))
        pattern = rf"(?<![\w']){any_spacing}(?![\w'])[.?!,。？！，、]*"
        rest = regex.sub(pattern, "", spaced(text, _WORD_END))
        text = " ".join(rest.replace(_WORD_END, "").split())
    return text


def single_words_dropped(text: str, phrases: Sequence[str]) -> tuple[str, ...]:
    """The words that `drop_phrases` takes out of a text on their own, as `uh`, and not within a phrase, as `uh huh`."""
    words_by_phrase = {phrase: words_of(normalise(phrase)) for phrase in phrases}
    single_words = {words[0] for words in words_by_phrase.values() if len(words) == 1}
    if not single_words:
        return ()
    longer_phrases = [phrase for phrase, words in words_by_phrase.items() if len(words) > 1]
    return tuple(word for word in words_of(drop_phrases(text, longer_phrases)) if word in single_words)
