"""Where words end in scripts that are written without spaces. There, each character counts as a word."""

import regex

_SCRIPTS = ("Han", "Hiragana", "Katakana", "Thai", "Lao", "Khmer", "Myanmar", "Tibetan")
# Japanese's mark for a long vowel belongs to no one script.
_LETTER = "[" + "".join(rf"\p{{Script={script}}}" for script in _SCRIPTS) + "ー]"
# Punctuation stays with the character before it, as it does with a word in English.
_CHARACTER = regex.compile(rf"{_LETTER}[\p{{M}}\p{{P}}]*")


def spaced(text: str, space: str = " ") -> str:
    """The text with a space around each character of such a script. Text in any other script is unchanged."""
    return _CHARACTER.sub(lambda character: space + character[0] + space, text)


def count_words(text: str) -> int:
    """The number of words in a text, where a word is whatever stands between spaces."""
    return len(spaced(text).split())
