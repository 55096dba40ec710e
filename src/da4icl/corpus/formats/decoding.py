"""A file's bytes, within limits of size, and its text, however an editor saved it."""

import io
import re
import zipfile
from pathlib import Path

from da4icl.corpus.formats.cleaning import TERMINAL_COLOURS
from da4icl.corpus.formats.foreign import ZIP, refuse_foreign_file, refuse_foreign_text
from da4icl.findings import Unreadable

TRANSCRIPT_BYTES = 5_000_000
TABLE_BYTES = 200_000_000
MOST_EXPANSION = 200  # times its size, to which a compressed file may expand
ALWAYS_BYTES = 10_000_000  # to which any file may expand
UNICODE = "utf-8 utf-8-sig utf-16 utf-16-le utf-16-be utf-32 utf-32-le utf-32-be".split()
WINDOWS = "cp1250 cp1251 cp1252 cp1253 cp1254 cp1255 cp1256 cp1257 cp874 cp932 cp949 gb18030 big5".split()
_BULLETS = bytes.maketrans(b"\x15\x1b", b"  ")  # CHAT's time marks would make a file look binary


class Size:
    """Counts a table's characters, and one for each cell, against what its file may expand to."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._used = 0
        self.limit = min(TABLE_BYTES, max(ALWAYS_BYTES, MOST_EXPANSION * path.stat().st_size))

    def add(self, more: int) -> None:
        """Refuses the file once the count is over the limit."""
        self._used += more
        if self._used > self.limit:
            raise Unreadable(
                f"{self._path}: it expands to over {self.limit / 1e6:,.0f} MB, the limit for a file of its size. "
                "Remove empty rows and unused columns, or save it as CSV or plain text."
            )


def check_zip_size(path: Path, data: bytes) -> None:
    """Refuses a workbook or a Word file whose parts would unpack to too much."""
    parts = zipfile.ZipFile(io.BytesIO(data)).infolist()
    Size(path).add(sum(part.file_size for part in parts))


def read_bytes(path: Path, limit: int) -> bytes:
    """A file's bytes, unless it has more than `limit`."""
    try:
        size = path.stat().st_size
        if size > limit:
            raise Unreadable(
                f"{path}: {size / 1e6:,.1f} MB is over the limit of {limit / 1e6:g} MB. Split or remove it."
            )
        return path.read_bytes()
    except OSError as error:
        raise Unreadable(f"{path}: {error.strerror}. Check the path and its permissions.") from None


def _encoding_of(data: bytes, setting: str) -> str:
    """The encoding that chardet finds. The user's setting replaces any but Unicode."""
    import chardet

    sample = data.translate(_BULLETS)
    candidates = [*UNICODE, *WINDOWS, "mac-roman"]
    detection = chardet.detect(sample, max_bytes=TRANSCRIPT_BYTES, include_encodings=candidates, compat_names=False)
    encoding = detection["encoding"]
    return setting if setting != "auto" and encoding not in UNICODE else encoding or "utf-8"


def read_text(path: Path, limit: int = TRANSCRIPT_BYTES, encoding: str = "auto") -> str:
    """A file's text, with \\n for every kind of line end. `encoding` is for a file that is not Unicode."""
    data = read_bytes(path, limit)
    refuse_foreign_file(path, data)
    if data.startswith(ZIP):
        raise Unreadable(f"{path}: it is a Word file, a workbook or a zip. Name it .docx or .xlsx, or unpack it.")
    encoding = _encoding_of(data, encoding)
    try:
        text = data.decode(encoding)
    except UnicodeError as error:
        line = len(data[: getattr(error, "start", 0) + 1].splitlines())
        raise Unreadable(
            f"{path}:{line}: the text is damaged or mixes encodings. Save it again as UTF-8, or set `encoding`."
        ) from None
    if "\0" in text:
        raise Unreadable(f"{path}: this is not a text file. Save it as plain text in UTF-8.")
    text = re.sub(r"\r\r?\n|\r", "\n", TERMINAL_COLOURS.sub("", text))
    return text.lstrip("\ufeff").removesuffix("\x1a")  # the byte order mark, and DOS's mark for the end


def transcript_text(path: Path, encoding: str) -> str:
    """A transcript file's text, unless that shows it to be in a format that is refused."""
    text = read_text(path, encoding=encoding)
    refuse_foreign_text(text, str(path))
    return text
