"""Where words end, also in scripts that are written without spaces. There, each character counts as a word."""

import regex

_SCRIPTS = ("Han", "Hiragana", "Katakana", "Thai", "Lao", "Khmer", "Myanmar", "Tibetan")
# Japanese's mark for a long vowel belongs to no one script.
_LETTER = "[" + "".join(rf"\p{{Script={script}}}" for script in _SCRIPTS) + "ー]"
# Punctuation stays with the character before it, as it does with a word in English.
_CHARACTER = regex.compile(rf"{_LETTER}[\p{{M}}\p{{P}}]*")
_WORD = regex.compile(r"[\p{L}\p{N}][\p{L}\p{M}\p{N}]*(?:'[\p{L}\p{M}\p{N}]+)*")


def spaced(text: str, space: str = " ") -> str:
    """The text with a space around each character of such a script. Text in any other script is unchanged."""
    return _CHARACTER.sub(lambda character: space + character[0] + space, text)


def count_words(text: str) -> int:
    """The number of words in a text, where a word is whatever stands between spaces."""
    return len(spaced(text).split())


def words_of(text: str) -> list[str]:
    """A cleaned text's words, without punctuation: runs of letters and digits, with any apostrophes inside them."""
    return _WORD.findall(spaced(text))


def is_character(word: str) -> bool:
    """Whether a word is one character of a script that is written without spaces."""
    return bool(_CHARACTER.fullmatch(word))
