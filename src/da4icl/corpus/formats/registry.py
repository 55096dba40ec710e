"""The formats of transcripts, by suffix.

To add one, write a file here with a `LineReader`, and give it a line in `READERS`. It takes the file's text from
`decoding.transcript_text`, and returns a `grammar.Line` for each utterance, with its speaker if the format has one.
Which files are read and hashed, which extensions an id loses, and what messages list all follow from that table.

Planning a run imports every reader, so a reader imports its library inside its function.
"""

import re
import unicodedata
from collections.abc import Callable
from pathlib import Path

from da4icl.corpus.formats import plain, recogniser_output, subtitles, word_files
from da4icl.corpus.formats.grammar import Line
from da4icl.corpus.formats.media import MEDIA
from da4icl.corpus.formats.turns import participant_speech
from da4icl.corpus.record import Record
from da4icl.findings import Findings
from da4icl.settings import Reading

# From a file's path and the setting `encoding` to everyone's lines. It raises `Unreadable` for a file that is bad.
LineReader = Callable[[Path, str, Findings], list[Line]]

# Where one id has files in several formats, the first is read.
READERS: dict[str, LineReader] = {
    ".json": recogniser_output.read_json,
    ".txt": plain.read_text_file,
    ".srt": subtitles.read_subtitles,
    ".vtt": subtitles.read_subtitles,
    ".tsv": recogniser_output.read_segment_table,
    ".csv": recogniser_output.read_segment_table,
    ".docx": word_files.read_word_file,
}
# CHAT stands apart: its headers describe the participant, and a folder that has it is read in no other format.
CHAT = ".cha"

PLAIN = tuple(READERS)
TRANSCRIPTS = (CHAT, *PLAIN)
KINDS = f"{', '.join(TRANSCRIPTS[:-1])} or {TRANSCRIPTS[-1]} files"

# One or more of the suffixes at the end of a name, as in `001.wav.json`.
_EXTENSIONS = re.compile("(?:" + "|".join(map(re.escape, (*MEDIA, *TRANSCRIPTS))) + ")+$", re.IGNORECASE)


def clean_id(name: str) -> str:
    """The id in a file's name or a table's cell. It matches with or without the extension of its file."""
    return _EXTENSIONS.sub("", unicodedata.normalize("NFC", name).strip())


def read_plain(path: Path, reading: Reading, findings: Findings) -> Record:
    """The participant's speech in a transcript that is not CHAT. A file with an unknown suffix is read as text."""
    read_lines = READERS.get(path.suffix.lower(), plain.read_text_file)
    lines = read_lines(path, reading.encoding, findings)
    text, delivery = participant_speech(lines, str(path), reading, findings)
    return Record(clean_id(path.name), str(path), text, delivery=delivery)
