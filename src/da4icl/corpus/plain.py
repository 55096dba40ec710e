"""Plain text, and what speech recognisers write: .json, .txt, .srt, .vtt and .tsv."""

import html
import json
import re
from pathlib import Path

from da4icl.corpus.chat_tier import MalformedTier, clean_tier
from da4icl.corpus.cleaning import normalise
from da4icl.corpus.decoding import read_text
from da4icl.corpus.problems import Findings, Unreadable
from da4icl.corpus.record import Record, clean_id
from da4icl.corpus.turns import PREFIXED, UNATTRIBUTED, participant_turns, prefix
from da4icl.settings import Reading

_CHAT_CODE = re.compile(r"\[(?:/+-?\]|[:*+] |x \d)|(?<!\S)&[-+=][a-z]|\x15")


def participant_text(text: str, place: str, reading: Reading, findings: Findings) -> str:
    if re.search(r"^(@Begin|@Participants:|%[a-z]{3,4}:)", text, re.MULTILINE):
        raise Unreadable(f"{place}: this is CHAT, whose tiers would be read as words. Save it as a .cha file.")
    text = participant_turns(text, place, reading.speaker, findings)
    if _CHAT_CODE.search(text):  # a transcriber's codes can give the label away
        findings.notes.append(f"{re.sub(r':[0-9]+$', '', place)}: text with CHAT codes was cleaned as CHAT.")
        try:
            text = clean_tier(text, reading.pauses)
        except MalformedTier as error:
            raise Unreadable(f"{place}: it has CHAT codes, and {error}. Mend it.") from None
    else:
        text = normalise(text)
    if not re.search(r"\w", text):
        raise Unreadable(f"{place}: no participant speech. Remove it, or set skip_unreadable: true.")
    return text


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
        codes = (UNATTRIBUTED if segment.get("speaker") is None else str(segment["speaker"]) for segment in segments)
        return PREFIXED + "\n".join(prefix(code) + s["text"] for code, s in zip(codes, segments, strict=True))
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
    voiced, voices = re.subn(r"<v ([^<>]+)>", lambda found: "\n" + prefix(found[1]), "\n".join(said))
    return PREFIXED * bool(voices) + html.unescape(re.sub(r"</?(?:[biuvc]|font)\b[^<>]*>|<[\d:.]+>", "", voiced))


def _from_tsv(text: str, path: Path) -> str:
    header, *rows = (line.split("\t") for line in text.strip().split("\n"))
    names = [name.strip().casefold() for name in header]
    if names[-1] != "text":
        raise Unreadable(f"{path}:1: its last column is not `text`, as in Whisper's .tsv. Move it out of the corpus.")
    rows = [row for row in rows if len(row) >= len(names)]
    said = [" ".join(row[len(names) - 1 :]) for row in rows]
    if "speaker" not in names:
        return "\n".join(said)
    codes = (row[names.index("speaker")].strip() or UNATTRIBUTED for row in rows)
    return PREFIXED + "\n".join(prefix(code) + words for code, words in zip(codes, said, strict=True))


def read_plain(path: Path, reading: Reading, findings: Findings) -> Record:
    text = read_text(path, findings)
    parse = {".json": _from_json, ".srt": _from_subtitles, ".vtt": _from_subtitles, ".tsv": _from_tsv}
    if path.suffix.lower() in parse:
        text = parse[path.suffix.lower()](text, path)
    else:  # as Whisper prints to a terminal
        text = re.sub(r"^\[[\d:.]+ --> [\d:.]+\] *", "", text, flags=re.MULTILINE)
    return Record(clean_id(path.name), str(path), participant_text(text, str(path), reading, findings))
