"""The form that every transcript takes, whatever it was read from."""

import re
import unicodedata
from collections.abc import Sequence

_TYPED = str.maketrans({"’": "'", "‘": "'", "“": '"', "”": '"', "…": "...", "\u200b": None, "\ufeff": None})
TERMINAL_COLOURS = re.compile(r"\x1b\[[\d;]*m")
_CONTROLS = re.compile(r"[\x00-\x1f\x7f]")
_LOOSE_PUNCTUATION = re.compile(r" (?=[.?!,]+(?: |$))")


def normalise(text: str) -> str:
    """Lower case, single spaces, straight quotes, and `.?!,` attached to the word before."""
    text = _CONTROLS.sub(" ", TERMINAL_COLOURS.sub("", text))
    text = " ".join(unicodedata.normalize("NFC", text).translate(_TYPED).lower().split())
    return _LOOSE_PUNCTUATION.sub("", text)


def drop_phrases(text: str, phrases: Sequence[str]) -> str:
    """Removes whole phrases from a cleaned text, with the punctuation that ends them."""
    for phrase in sorted(phrases, key=len, reverse=True):
        if words := re.findall(r"[\w']+", normalise(phrase)):
            pattern = r"(?<![\w'])" + r"[ ,]+".join(map(re.escape, words)) + r"(?![\w'])[.?!,]*"
            text = " ".join(re.sub(pattern, "", text).split())
    return text
