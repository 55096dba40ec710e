"""Plain text, and what speech recognisers write: .json, .txt, .srt, .vtt and .tsv."""

import html
import json
import re
from pathlib import Path

from da4icl.corpus.cleaning import normalise
from da4icl.corpus.decoding import read_text
from da4icl.corpus.problems import Findings, Unreadable
from da4icl.corpus.record import Record, clean_id
from da4icl.settings import Reading

PARTICIPANT = ("par", "participant", "patient", "subject")
_ROLES = "|".join((*PARTICIPANT, "inv", "investigator", "examiner", "interviewer", r"speaker[ _]?\w{1,2}"))


def _turns(text: str, speaker: str | None) -> list[tuple[str, str]]:
    """(speaker, words), where the text has prefixes such as `INV:`. What precedes the first has no speaker."""
    names = _ROLES + (f"|{re.escape(speaker)}" if speaker else "")
    # A known name counts at the start of a line or sentence, and in capitals anywhere.
    known = rf"(?:^[ \t]*|(?<=[.?!] ))[*\[]?(?i:{names})\]?[ \t]?:|(?<!\S)[*\[]?(?:PAR|INV|SPEAKER_\d+)\]?:"
    if not re.search(known, text, re.MULTILINE):
        return []
    # In a text with prefixes, any code in capitals that starts a line is one too.
    before, *parts = re.split(rf"({known}|^[ \t]*\*?[A-Z][A-Z\d_]{{0,15}}:)", text, flags=re.MULTILINE)
    turns = [(name.strip(" \t*[]:").casefold(), words) for name, words in zip(parts[::2], parts[1::2], strict=True)]
    return [("", before)] * bool(before.strip()) + turns


def participant_text(text: str, place: str, reading: Reading) -> str:
    if re.search(r"^@(Begin|Participants:)", text, re.MULTILINE):
        raise Unreadable(f"{place}: this is CHAT, whose codes would be read as words. Save it as a .cha file.")
    if turns := _turns(text, reading.speaker):
        speakers = sorted({name for name, _ in turns})
        wanted = (reading.speaker.casefold(),) if reading.speaker else PARTICIPANT
        if "" in speakers:
            raise Unreadable(f"{place}: it has speaker prefixes, but its first words have none. Give them one.")
        if not set(wanted) & set(speakers):
            raise Unreadable(
                f"{place}: no participant speech: its speakers are {', '.join(speakers).upper()}. "
                "Set `speaker` (--speaker for `da4icl text`) to the participant's."
            )
        text = " ".join(words for name, words in turns if name in wanted)
    if not re.search(r"\w", text):
        raise Unreadable(f"{place}: no participant speech. Remove it, or set skip_unreadable: true.")
    return normalise(text)


def _from_json(text: str, path: Path) -> str:
    try:
        content = json.loads(text)
    except (json.JSONDecodeError, RecursionError) as error:
        raise Unreadable(f"{path}:{getattr(error, 'lineno', 1)}: not valid JSON. Write the file again.") from None
    whole, segments = (content.get("text"), content.get("segments")) if isinstance(content, dict) else (None, content)
    usable = isinstance(segments, list) and all(
        isinstance(s, dict) and isinstance(s.get("text"), str) for s in segments
    )
    if usable and segments and any(segment.get("speaker") is not None for segment in segments):
        codes = (re.sub(r"\W", "_", str(segment.get("speaker", "UNKNOWN"))).upper() for segment in segments)
        named = (f"SPEAKER_{code}" if code.isdecimal() else code for code in codes)
        lines = "\n".join(f"{code}: {segment['text']}" for code, segment in zip(named, segments, strict=True))
        # The empty turn makes sure that the codes are read as speakers, whatever they are.
        return f"INV:\n{lines}"
    if isinstance(whole, str) and (whole.strip() or not usable):
        return whole
    if not usable or segments is None:
        raise Unreadable(f"{path}: the JSON has neither `text` nor `segments` with texts. Move it out of the corpus.")
    return "\n".join(segment["text"] for segment in segments)


def _from_subtitles(text: str, path: Path) -> str:
    """The lines after each cue's times. Headers, notes and cue numbers stand before them."""
    said: list[str] = []
    for block in re.split(r"\n\s*\n", text):
        lines = block.strip().split("\n")
        timed = [n for n, line in enumerate(lines) if re.match(r"\s*[\d:.,]+ *--> *[\d:.,]+", line)]
        if not timed and block.strip() and not re.match(r"\s*(WEBVTT|NOTE|STYLE|REGION)", block):
            line = text[: text.index(block.strip())].count("\n") + 1
            raise Unreadable(f"{path}:{line}: this text belongs to no cue. Remove the empty line before it.")
        for first, following in zip(timed, [*timed[1:], None], strict=False):
            cue = lines[first + 1 : following]
            said += cue[:-1] if following and cue and cue[-1].strip().isdecimal() else cue
    voiced = re.sub(r"<v ([^<>]+)>", lambda found: found[1].upper().replace(" ", "_") + ": ", "\n".join(said))
    return html.unescape(re.sub(r"</?(?:[biuvc]|font)\b[^<>]*>|<[\d:.]+>", "", voiced))


def _from_tsv(text: str, path: Path) -> str:
    header, *rows = (line.split("\t") for line in text.strip().split("\n"))
    names = [name.strip().casefold() for name in header]
    if names[-1] != "text":
        raise Unreadable(f"{path}:1: its last column is not `text`, as in Whisper's .tsv. Move it out of the corpus.")
    prefixed = "speaker" in names
    return "INV:\n" * prefixed + "\n".join(
        (f"{row[names.index('speaker')].upper().replace(' ', '_')}: " if prefixed else "")
        + " ".join(row[len(names) - 1 :])
        for row in rows
        if len(row) >= len(names)
    )


def read_plain(path: Path, reading: Reading, findings: Findings) -> Record:
    text = read_text(path, findings)
    parse = {".json": _from_json, ".srt": _from_subtitles, ".vtt": _from_subtitles, ".tsv": _from_tsv}
    if path.suffix.lower() in parse:
        text = parse[path.suffix.lower()](text, path)
    else:  # as Whisper prints to a terminal
        text = re.sub(r"^\[[\d:.]+ --> [\d:.]+\] *", "", text, flags=re.MULTILINE)
    return Record(clean_id(path.name), str(path), participant_text(text, str(path), reading))
