"""What the recogniser made of a recording, and how that becomes a record's text."""

import re
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import replace

from pydantic import BaseModel

from da4icl.corpus.formats.cleaning import PAUSE, normalise
from da4icl.corpus.formats.examiner import check_prompts
from da4icl.corpus.formats.markup import without_events
from da4icl.corpus.record import Record
from da4icl.delivery import Spans, pauses_in
from da4icl.errors import some
from da4icl.findings import Case, Findings, Severity, Unreadable
from da4icl.settings import Reading

OTHER_LANGUAGE = "language"  # Whisper is sure of another language than the one that is set
DOUBTS = {
    "loop": "The recogniser fell into a loop of repeated words in {cases}. The repeats were cut to three. Listen to "
    "it, and correct the transcript.",
    "unprompted": "The recogniser looped or repeated its prompt in {cases}, so that part was transcribed without the "
    "prompt, and may lack fillers. Listen to it, and correct the transcript.",
    "no prompt": "There is no prompt for the language of {cases}, so fillers may be lost. Write one in `audio.prompt`.",
    "soft": "Speech that is much softer than the loudest sound was made louder in {cases}. It could be a voice in the "
    "background. Listen to it, and correct the transcript.",
}


class Transcription(BaseModel):
    """What the recogniser made of one recording."""

    phrases: list[str]  # with a pause between each two
    language: str = ""
    doubts: list[str] = []  # keys of DOUBTS, or OTHER_LANGUAGE
    likeliest_language: str = ""  # an earlier release did not keep it
    device: str = ""
    versions: list[tuple[str, str]] = []
    edition: int = 1  # of the way from a file to its speech
    turns: tuple[Spans, ...] | None = None  # when the participant speaks; an earlier release did not keep that

    def text(self, pauses: bool) -> str:
        """The words as a clean text, with the pauses marked or not."""
        phrases = []
        for phrase in self.phrases:
            # Whisper writes dots where a voice trails off, which would pass for a pause.
            words = normalise(re.sub(r"\.{2,}|…+", " ", without_events(phrase)))
            if re.search(r"\w", words):
                phrases.append(words)
        separator = f" {PAUSE} " if pauses else " "
        return separator.join(phrases)


def with_words(record: Record, heard: Transcription, reading: Reading, findings: Findings) -> Record:
    """A recording's record, with its transcription in place of the stand-in."""
    if OTHER_LANGUAGE in heard.doubts:
        raise Unreadable(
            f"{record.place}: it sounds like {heard.likeliest_language or 'another language'}, and `audio.language` is "
            f"{heard.language}, so Whisper would translate it. Correct that setting, or set it to auto. If Whisper is "
            "wrong, put a transcript beside the recording."
        )
    text = heard.text(reading.pauses)
    if not text:
        raise Unreadable(
            f"{record.place}: no speech was found in it. Check audio.channel and audio.segments; or put a transcript "
            "beside it, remove it, or set skip_unreadable: true."
        )
    findings.warn(*(Case(DOUBTS[doubt], record.place) for doubt in heard.doubts))
    # The participant's microphone may have picked up the examiner.
    check_prompts(text, record.place, reading, findings, is_marked=bool(record.recording and record.recording.spans))
    return replace(record, text=text)


def with_times(record: Record, heard: Transcription) -> Record:
    """A recording's record, with the times of its speech. Its words may be the recogniser's or a correction's."""
    if not heard.turns:
        return record
    delivery = replace(record.delivery, turns=heard.turns, pauses=len(pauses_in(heard.turns)), is_detected=True)
    return replace(record, delivery=delivery)


def note_languages(name: str, heard: Mapping[str, Transcription], findings: Findings) -> None:
    """Warns if a corpus's recordings are in several languages. `heard` goes by id."""
    ids_by_language = defaultdict(list)
    for id_, transcription in heard.items():
        if transcription.language:
            ids_by_language[transcription.language].append(id_)
    if len(ids_by_language) > 1:
        counts = []
        for language in sorted(ids_by_language, key=lambda language: -len(ids_by_language[language])):
            ids = ids_by_language[language]
            counts.append(f"{len(ids)} in {language} ({some(ids, 3)})")
        warning = f"{name}: the recordings are in several languages: {'; '.join(counts)}."
        public = f"{name}: the recordings are in several languages: {', '.join(sorted(ids_by_language))}."
        findings.warn(warning, severity=Severity.BIASED, public=public)
