"""The form that every transcript takes, and its words. In a script without spaces, each character counts as one."""

import re
import unicodedata
from collections.abc import Mapping, Sequence

import regex

PAUSE = "..."  # a silence, in a cleaned text

_AS_TYPED = str.maketrans({"’": "'", "‘": "'", "“": '"', "”": '"', "…": "...", "\u200b": None, "\ufeff": None})
TERMINAL_COLOURS = re.compile(r"\x1b\[[\d;]*m")
_CONTROLS = re.compile(r"[\x00-\x1f\x7f]")
_WORD_END = "\x01"  # no cleaned text has it, so it can be put between words and taken out again
_LOOSE_PUNCTUATION = re.compile(r" (?=[.?!,]+(?: |$))")  # the space in `the boy .`

_SCRIPTS = ("Han", "Hiragana", "Katakana", "Thai", "Lao", "Khmer", "Myanmar", "Tibetan")
# Japanese's mark for a long vowel belongs to no one script.
_LETTER = "[" + "".join(rf"\p{{Script={script}}}" for script in _SCRIPTS) + "ー]"
# Punctuation stays with the character before it, as it does with a word in English.
_CHARACTER = regex.compile(rf"{_LETTER}[\p{{M}}\p{{P}}]*")
_WORD = regex.compile(r"[\p{L}\p{N}][\p{L}\p{M}\p{N}]*(?:'[\p{L}\p{M}\p{N}]+)*")

_FILLER = re.compile(r"\b(?:u+h+|u+m+|er|erm|eh|hm+|mm+)\b")


def spaced(text: str, space: str = " ") -> str:
    """The text with a space around each character of such a script. Text in any other script is unchanged."""
    return _CHARACTER.sub(lambda character: space + character[0] + space, text)


def count_words(text: str) -> int:
    """The number of words in a text, where a word is whatever stands between spaces."""
    return len(spaced(text).split())


def words_of(text: str) -> list[str]:
    """A text's words in lower case: runs of letters and digits, with any apostrophes inside them."""
    return _WORD.findall(spaced(text.lower()))


def is_character(word: str) -> bool:
    """Whether a word is one character of a script that is written without spaces."""
    return bool(_CHARACTER.fullmatch(word))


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


def fillers_per_100_words(texts: Sequence[str]) -> float:
    """How often these texts have a filler such as “uh”, which some transcribers write and others drop."""
    fillers = sum(len(_FILLER.findall(spaced(text))) for text in texts)
    return 100 * fillers / max(sum(map(count_words, texts)), 1)


def filler_warnings(corpora: Mapping[str, Sequence[str]]) -> list[str]:
    """A warning if one corpus has far more fillers than another. A model could take that for a real difference."""
    rates = {name: fillers_per_100_words(texts) for name, texts in corpora.items() if texts}
    if not rates:
        return []
    low = min(rates, key=lambda name: rates[name])
    high = max(rates, key=lambda name: rates[name])
    if rates[high] < 1 or rates[high] <= 3 * rates[low]:
        return []
    return [
        f"Filler rates differ widely: {rates[high]:.1f} per 100 words in {high}, {rates[low]:.1f} in {low}. "
        "Speech recognisers tend to lose fillers; transcribe all corpora in one way if you can."
    ]
