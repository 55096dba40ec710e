"""Lists files, tells their formats, and decodes them however an editor saved them, within limits of size."""

import io
import os
import re
import unicodedata
import zipfile
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path

import chardet

from da4icl.corpus.words import TERMINAL_COLOURS
from da4icl.errors import StudyError, some
from da4icl.files import in_study
from da4icl.findings import Unreadable
from da4icl.hashing import checksum
from da4icl.user_code import read_file

# CHAT stands apart: its headers describe the participant, and a folder that has it is read in no other format.
CHAT = ".cha"
PLAIN = (".json", ".txt", ".srt", ".vtt", ".tsv", ".csv", ".docx")  # where one id has several files, the first is read
TRANSCRIPTS = (CHAT, *PLAIN)
KINDS = f"{', '.join(TRANSCRIPTS[:-1])} or {TRANSCRIPTS[-1]} files"
# These tables keep their cells apart by structure, and store numbers as numbers.
TYPED_TABLES = (".xlsx", ".xlsm", ".jsonl", ".ndjson", ".parquet")
TABLES = (".csv", ".tsv", ".txt", *TYPED_TABLES)

# FFmpeg's name for the format that a file of each suffix usually holds. FFmpeg may open no other format, since some,
# such as playlists, would have it read further files. Where one id has several recordings, the first is read.
MEDIA_FORMATS = {
    ".wav": "wav",
    ".flac": "flac",
    ".m4a": "mov",
    ".mp3": "mp3",
    ".ogg": "ogg",
    ".mp4": "mov",
    ".mov": "mov",
    ".aiff": "aiff",
    ".aif": "aiff",
    ".aifc": "aiff",
    ".caf": "caf",
    ".opus": "ogg",
    ".oga": "ogg",
    ".aac": "aac",
    ".wma": "asf",
    ".mka": "matroska",
    ".amr": "amr",
    ".webm": "matroska",
    ".mkv": "matroska",
    ".m4v": "mov",
    ".avi": "avi",
    ".wmv": "asf",
    ".mpg": "mpeg",
    ".mpeg": "mpeg",
    ".mts": "mpegts",
    ".3gp": "mov",
    ".3gpp": "mov",
    ".3g2": "mov",
}
MEDIA = tuple(MEDIA_FORMATS)
# One or more of the suffixes at the end of a name, as in `001.wav.json`.
_EXTENSIONS = re.compile("(?:" + "|".join(map(re.escape, (*MEDIA, *TRANSCRIPTS))) + ")+$", re.IGNORECASE)

TRANSCRIPT_BYTES = 5_000_000
TABLE_BYTES = 200_000_000
MOST_EXPANSION = 200  # times its size, to which a compressed file may expand
ALWAYS_BYTES = 10_000_000  # to which any file may expand
UNICODE = "utf-8 utf-8-sig utf-16 utf-16-le utf-16-be utf-32 utf-32-le utf-32-be".split()
WINDOWS = "cp1250 cp1251 cp1252 cp1253 cp1254 cp1255 cp1256 cp1257 cp874 cp932 cp949 gb18030 big5".split()
_BULLETS = bytes.maketrans(b"\x15\x1b", b"  ")  # CHAT's time marks would make a file look binary

_AS_TEXT = "Save it as .docx, or as plain text."
_AS_CSV = "Export it as CSV."
_SALT = (
    "a SALT transcript, whose header and codes would be read as speech. Convert it to CHAT with CLAN's SALTIN, or "
    "keep only the spoken words, with PAR: and INV: before the lines."
)
# Formats that people bring and that are not read, by suffix: what a file is, and what to do with it.
_REFUSED = {
    ".rtf": f"RTF. {_AS_TEXT}",
    ".doc": f"a Word file in the old format. {_AS_TEXT}",
    ".odt": f"an OpenDocument text. {_AS_TEXT}",
    ".pages": f"a Pages document. {_AS_TEXT}",
    ".pdf": f"a PDF. {_AS_TEXT}",
    ".slt": _SALT,
    ".eaf": "an ELAN file. In ELAN, export it as tab-delimited text, or as CHAT.",
    ".exb": "an EXMARaLDA file. In its Partitur-Editor, export it as CHAT or as plain text.",
    ".trs": "a Transcriber file. Export it as text, or convert it to CHAT.",
    ".dta": "a Stata file. Export it as CSV, with `export delimited`.",
    ".sav": f"an SPSS file. {_AS_CSV}",
    ".sas7bdat": f"a SAS file. {_AS_CSV}",
    ".rds": f"an R file. {_AS_CSV}",
    ".rdata": f"an R file. {_AS_CSV}",
}
# By their first bytes, for files under another name.
_SIGNATURES = {
    b"{\\rtf": _REFUSED[".rtf"],
    b"%PDF-": _REFUSED[".pdf"],
    b"<stata_dta>": _REFUSED[".dta"],
    b"$FL2@(#)": _REFUSED[".sav"],
    b"\xd0\xcf\x11\xe0": "a Word or Excel file that is old or has a password. Save it as .docx or .xlsx, with none.",
}

_SALT_SPEAKERS = re.compile(r"\$ ?[^\W\d][\w ]*(?:,[\w ]*)*")  # $ Child, Examiner
_SALT_LINE = re.compile(r"[A-Z] |[+=;:-]")  # a speaker's initial, or the mark of a header, a comment or a time


def _is_hidden(name: str) -> bool:
    return name.startswith((".", "~$")) or name in ("__MACOSX", "Thumbs.db", "desktop.ini")


def files_under(root: Path) -> list[Path]:
    """Every visible file, through links too. A folder that cannot be listed stands for itself, to be refused later."""
    if not root.is_dir():
        return [root]
    files: list[Path] = []
    refusals: list[OSError] = []
    for folder, subfolders, names in os.walk(root, onerror=refusals.append, followlinks=True):
        here = Path(folder)
        above = {step.resolve() for step in (here, *here.parents)}  # a link to one of these would be a circle
        subfolders[:] = [name for name in subfolders if not _is_hidden(name) and (here / name).resolve() not in above]
        files += [here / name for name in names if not _is_hidden(name)]
    return sorted([*files, *(Path(refusal.filename) for refusal in refusals)])


def file_checksum(path: Path) -> str:
    """A file's checksum, or `unreadable`. Reading the file then says why."""
    try:
        return checksum(path)
    except OSError:
        return "unreadable"


def input_checksum(name: str) -> str:
    """The checksum of a file that the config names. For Python code it is that of the version that would be run."""
    if not name.endswith(".py"):
        return file_checksum(in_study(name))
    try:
        return read_file(name).checksum
    except StudyError:
        return "unreadable"


def clean_id(name: str) -> str:
    """The id in a file's name or a table's cell. It matches with or without the extension of its file."""
    return _EXTENSIONS.sub("", unicodedata.normalize("NFC", name).strip())


def is_recording(path: Path) -> bool:
    return path.suffix.lower() in MEDIA


def name_foreign_files(root: Path, paths: Iterable[Path]) -> list[str]:
    """A message for each refused format among these files of a folder."""
    names_by_format = defaultdict(list)
    for path in paths:
        if description := _REFUSED.get(path.suffix.lower()):
            names_by_format[description].append(path.relative_to(root))
    messages = []
    for description, names in names_by_format.items():
        subject = names[0] if len(names) == 1 else f"each of {some(names)}"
        messages.append(f"{root}: {subject} is {description}")
    return messages


def refuse_foreign_file(path: Path, data: bytes) -> None:
    """Refuses a file by its first bytes, or else by its suffix."""
    for signature, description in _SIGNATURES.items():
        if data.startswith(signature):
            raise Unreadable(f"{path}: this is {description}")
    if path.suffix.lower() in _REFUSED:
        raise Unreadable(f"{path}: this is {_REFUSED[path.suffix.lower()]}")


def refuse_praat_table(text: str, place: str) -> None:
    """Raises `Unreadable` for a table that Praat made from a TextGrid."""
    first_line = text.lstrip().partition("\n")[0]
    if {"tmin", "tmax"} <= set(re.findall(r"\w+", first_line)):
        raise Unreadable(
            f"{place}: this is Praat's table of intervals. For a transcript, name its columns start, speaker, text "
            "and end. For who speaks when, give the TextGrid itself as audio.segments."
        )


def _is_salt(text: str) -> bool:
    """SALT names its speakers after a $, and opens each utterance with one's initial: C for child, P for patient."""
    lines = [line.strip() for line in text.split("\n") if line.strip()]
    if len(lines) < 2:
        return False
    has_header = any(map(_SALT_SPEAKERS.fullmatch, lines))
    return has_header or (all(map(_SALT_LINE.match, lines)) and any(line.startswith(("C ", "P ")) for line in lines))


def refuse_foreign_text(text: str, place: str) -> None:
    """Refuses what would otherwise pass for a plain transcript."""
    refuse_praat_table(text, place)
    if text.lstrip().startswith('File type = "ooTextFile'):
        raise Unreadable(f"{place}: this is a file of Praat's. A TextGrid serves as audio.segments, and not as text.")
    if _is_salt(text):
        raise Unreadable(f"{place}: this is {_SALT}")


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
    sample = data.translate(_BULLETS)
    candidates = [*UNICODE, *WINDOWS, "mac-roman"]
    detection = chardet.detect(sample, max_bytes=TRANSCRIPT_BYTES, include_encodings=candidates, compat_names=False)
    encoding = detection["encoding"]
    return setting if setting != "auto" and encoding not in UNICODE else encoding or "utf-8"


def read_text(path: Path, limit: int = TRANSCRIPT_BYTES, encoding: str = "auto") -> str:
    """A file's text, with \\n for every kind of line end. `encoding` is for a file that is not Unicode."""
    data = read_bytes(path, limit)
    refuse_foreign_file(path, data)
    if data.startswith(b"PK\x03\x04"):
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
