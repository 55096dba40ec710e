"""Text from bytes, however an editor saved them."""

import codecs
import re
from pathlib import Path

from da4icl.corpus.cleaning import TERMINAL_COLOURS
from da4icl.corpus.problems import Findings, Unreadable

TRANSCRIPT_BYTES = 5_000_000
TABLE_BYTES = 200_000_000
_BOMS = {
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
    codecs.BOM_UTF8: "utf-8-sig",
}


def read_bytes(path: Path, limit: int) -> bytes:
    try:
        if (size := path.stat().st_size) > limit:
            raise Unreadable(
                f"{path}: {size / 1e6:,.1f} MB is over the limit of {limit / 1e6:g} MB. Split or remove it."
            )
        return path.read_bytes()
    except OSError as error:
        raise Unreadable(f"{path}: {error.strerror}. Check the path and its permissions.") from None


def _encoding(data: bytes) -> str:
    for bom, encoding in _BOMS.items():
        if data.startswith(bom):
            return encoding
    start = data[:400]
    if start.count(0) > len(start) // 4:
        return "utf-16-le" if start[1::2].count(0) > start[::2].count(0) else "utf-16-be"
    return "utf-8"


def read_text(path: Path, findings: Findings, limit: int = TRANSCRIPT_BYTES) -> str:
    """With \\n for every kind of line end."""
    data = read_bytes(path, limit)
    encoding = _encoding(data)
    try:
        text = data.decode(encoding)
    except UnicodeDecodeError as error:
        line = len(data[: error.start + 1].splitlines())
        refusal = Unreadable(f"{path}:{line}: the text is damaged or mixes encodings. Save it again as UTF-8.")
        # Where other characters are sound UTF-8, reading it all as Windows-1252 would garble those.
        if encoding != "utf-8" or not data.decode("utf-8", "ignore").isascii():
            raise refusal from None
        try:
            text = data.decode("cp1252")
        except UnicodeDecodeError:
            raise refusal from None
        findings.notes.append(f"{path} is not UTF-8 and was read as Windows-1252.")
    if "\0" in text:
        raise Unreadable(f"{path}: this is not a text file. Save it as plain text in UTF-8.")
    return re.sub(r"\r+\n|\r", "\n", TERMINAL_COLOURS.sub("", text)).lstrip("\ufeff").removesuffix("\x1a")
