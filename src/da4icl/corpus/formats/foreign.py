"""Formats that people bring and that are not read. Each is refused by its name, with the way out."""

import re
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path

from da4icl.errors import some
from da4icl.findings import Finding, Unreadable

_AS_TEXT = "Save it as .docx, or as plain text."
_AS_CSV = "Export it as CSV."
_SALT = (
    "a SALT transcript, whose header and codes would be read as speech. Convert it to CHAT with CLAN's SALTIN, or "
    "keep only the spoken words, with PAR: and INV: before the lines."
)
# By suffix: what a file is, and what to do with it.
FORMATS = {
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
    b"{\\rtf": FORMATS[".rtf"],
    b"%PDF-": FORMATS[".pdf"],
    b"<stata_dta>": FORMATS[".dta"],
    b"$FL2@(#)": FORMATS[".sav"],
    b"\xd0\xcf\x11\xe0": "a Word or Excel file that is old or has a password. Save it as .docx or .xlsx, with none.",
}
ZIP = b"PK\x03\x04"

_SALT_SPEAKERS = re.compile(r"\$ ?[^\W\d][\w ]*(?:,[\w ]*)*")  # $ Child, Examiner
_SALT_LINE = re.compile(r"[A-Z] |[+=;:-]")  # a speaker's initial, or the mark of a header, a comment or a time


class ForeignFiles(Finding):
    """A message that names files in one of `FORMATS`."""


def name_foreign_files(root: Path, paths: Iterable[Path]) -> list[str]:
    """A message for each of `FORMATS` among these files of a folder."""
    names_by_format = defaultdict(list)
    for path in paths:
        if description := FORMATS.get(path.suffix.lower()):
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
    if path.suffix.lower() in FORMATS:
        raise Unreadable(f"{path}: this is {FORMATS[path.suffix.lower()]}")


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
