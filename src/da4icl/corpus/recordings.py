"""Recordings as a corpus's records: first checked and without words, and then with what the recogniser heard."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from pydantic import BaseModel

from da4icl.corpus import sound
from da4icl.corpus.chat_tier import PAUSE
from da4icl.corpus.cleaning import normalise
from da4icl.corpus.markup import without_events
from da4icl.corpus.problems import Findings, OneOf, Unreadable
from da4icl.corpus.record import RECORDING, Record, Recording, clean_id
from da4icl.corpus.speaker_times import SpeakerTimes
from da4icl.errors import some
from da4icl.hashing import checksum
from da4icl.settings import AudioSettings

DOUBTS = {
    "loop": "The recogniser fell into a loop of repeated words in {cases}. The repeats were cut to three. Listen to "
    "it, and correct the transcript.",
    "unprompted": "The recogniser looped or repeated its prompt in {cases}, so that part was transcribed without the "
    "prompt, and may lack fillers. Listen to it, and correct the transcript.",
    "no prompt": "There is no prompt for the language of {cases}, so fillers may be lost. Write one in `audio.prompt`.",
    "language": "The language does not sound like `audio.language` in {cases}, so the text may be a translation. "
    "Correct that setting, or set it to auto.",
    "soft": "Speech that is much softer than the loudest sound was made louder in {cases}. It could be a voice in the "
    "background. Listen to it, and correct the transcript.",
}


class Heard(BaseModel):
    """What the recogniser made of one recording."""

    phrases: list[str]  # with a pause between each two
    language: str = ""
    doubts: list[str] = []  # keys of DOUBTS
    device: str = ""
    versions: list[tuple[str, str]] = []
    edition: int = 1  # of the way from a file to its speech

    def text(self, pauses: bool) -> str:
        # Whisper writes dots where a voice trails off, which would pass for a pause.
        cleaned = (normalise(re.sub(r"\.{2,}|…+", " ", without_events(phrase))) for phrase in self.phrases)
        return (f" {PAUSE} " if pauses else " ").join(phrase for phrase in cleaned if re.search(r"\w", phrase))


def read_recording(
    path: Path, audio: AudioSettings, speaker: str | None, times: SpeakerTimes | None, findings: Findings
) -> Record:
    seconds, channels, warnings = sound.examine(path)
    findings.warnings += (OneOf(kind, str(path)) for kind in warnings)
    if audio.channel is not None and audio.channel >= channels:
        raise Unreadable(
            f"{path}: it has {channels} channel{'s' * (channels > 1)}, and audio.channel is {audio.channel}. "
            "They count from 0, which is the left one."
        )
    spans = times.spans(path, seconds, speaker, findings) if times else (None, ())
    if not times and (audio.channel is None or channels == 1):
        kind = "The examiner may be transcribed too, in {cases}. `audio.channel` or `audio.segments` prevents that."
        findings.warnings.append(OneOf(kind, str(path)))
    recording = Recording(path, checksum(path), seconds, audio.channel, *spans)
    return Record(clean_id(path.name), str(path), recording.checksum, read_from=RECORDING, recording=recording)


def with_words(record: Record, heard: Heard, pauses: bool, findings: Findings) -> Record:
    if not (text := heard.text(pauses)):
        raise Unreadable(
            f"{record.place}: no speech was found in it. Check audio.channel and audio.segments; or put a transcript "
            "beside it, remove it, or set skip_unreadable: true."
        )
    findings.warnings += (OneOf(DOUBTS[doubt], record.place) for doubt in heard.doubts)
    return replace(record, text=text)


def hours(seconds: float) -> str:
    return f"{seconds / 3600:,.2f} hours" + f" ({seconds / 60:.1f} minutes)" * (seconds < 3600)


def note_sources(name: str, records: Sequence[Record], findings: Findings) -> None:
    if not (recordings := [record.recording for record in records if record.recording]):
        return
    total = hours(sum(recording.seconds for recording in recordings))
    findings.notes.append(f"{name}: {len(recordings)} transcripts come from recordings, {total} of audio.")
    if len(recordings) < len(records):
        findings.warnings.append(
            f"{name}: {len(recordings)} transcripts come from recordings and {len(records) - len(recordings)} from "
            "text. If people typed those and that goes with the class, a method can learn it in place of the class."
        )


def note_languages(name: str, heard: Mapping[str, Heard], findings: Findings) -> None:
    """`heard` goes by id."""
    counts = Counter(each.language for each in heard.values() if each.language)
    if len(counts) > 1:
        ids = {language: [id_ for id_ in heard if heard[id_].language == language] for language in counts}
        found = "; ".join(
            f"{count} in {language} ({some(ids[language], 3)})" for language, count in counts.most_common()
        )
        findings.warnings.append(f"{name}: the recordings are in several languages: {found}.")
