"""Text from bytes, however an editor saved them."""

import re
from pathlib import Path

from da4icl.corpus.cleaning import TERMINAL_COLOURS
from da4icl.corpus.foreign import ZIP, refuse_foreign_file
from da4icl.corpus.problems import Findings, OneOf, Unreadable

TRANSCRIPT_BYTES = 5_000_000
TABLE_BYTES = 200_000_000
UNICODE = "utf-8 utf-8-sig utf-16 utf-16-le utf-16-be utf-32 utf-32-le utf-32-be".split()
WINDOWS = "cp1250 cp1251 cp1252 cp1253 cp1254 cp1255 cp1256 cp1257 cp874 cp932 cp949 gb18030 big5".split()
_BULLETS = bytes.maketrans(b"\x15\x1b", b"  ")  # CHAT's time marks would make a file look binary


def read_bytes(path: Path, limit: int) -> bytes:
    try:
        if (size := path.stat().st_size) > limit:
            raise Unreadable(
                f"{path}: {size / 1e6:,.1f} MB is over the limit of {limit / 1e6:g} MB. Split or remove it."
            )
        return path.read_bytes()
    except OSError as error:
        raise Unreadable(f"{path}: {error.strerror}. Check the path and its permissions.") from None


def read_text(path: Path, findings: Findings, limit: int = TRANSCRIPT_BYTES, encoding: str = "auto") -> str:
    """With \\n for every kind of line end. `encoding` is for a file that is not Unicode."""
    import chardet

    data = read_bytes(path, limit)
    refuse_foreign_file(path, data)
    if data.startswith(ZIP):
        raise Unreadable(f"{path}: it is a Word file, a workbook or a zip. Name it .docx or .xlsx, or unpack it.")
    sample, known = data[:TRANSCRIPT_BYTES].translate(_BULLETS), ["ascii", *UNICODE, *WINDOWS]
    found = chardet.detect(sample, max_bytes=TRANSCRIPT_BYTES, include_encodings=known, compat_names=False)["encoding"]
    if found not in UNICODE and encoding != "auto":
        found = encoding
    elif found in WINDOWS:
        kind = f"Not Unicode, and read as {found} by a guess: {{cases}}. If letters look wrong, set `encoding`."
        findings.warnings.append(OneOf(kind, str(path)))
    try:
        text = data.decode("utf-8" if found in (None, "ascii") else str(found))
    except UnicodeError as error:
        line = len(data[: getattr(error, "start", 0) + 1].splitlines())
        raise Unreadable(
            f"{path}:{line}: the text is damaged or mixes encodings. Save it again as UTF-8, or set `encoding`."
        ) from None
    if "\0" in text:
        raise Unreadable(f"{path}: this is not a text file. Save it as plain text in UTF-8.")
    return re.sub(r"\r\r?\n|\r", "\n", TERMINAL_COLOURS.sub("", text)).lstrip("\ufeff").removesuffix("\x1a")
