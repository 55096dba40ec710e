"""What is to be transcribed, what came of it, and how that becomes a record's text.

Reading a corpus imports this module, so it imports no engine.
"""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from pydantic import BaseModel

from da4icl.corpus.audio.corrections import Corrections
from da4icl.corpus.reader import finish_record
from da4icl.corpus.record import Record, Recording
from da4icl.corpus.speakers import check_prompts
from da4icl.corpus.speech import without_events
from da4icl.corpus.words import PAUSE, normalise
from da4icl.delivery import Spans, pauses_in
from da4icl.errors import some
from da4icl.findings import Case, Findings, Severity, Unreadable
from da4icl.hashing import digest
from da4icl.settings import AudioSettings, Reading
from da4icl.settings.types import ANY_LANGUAGE

VERSION = 1  # Raise it when a change to the code moves the words. Nothing else in the code makes them stale.
# A transcription of an earlier edition was made without repairs and without the second look for soft speech. It holds
# for a recording that needs neither.
EDITION = 2
ANY = "*"  # among the prompts' languages

# Whisper goes on in the style of the text before it. After these it writes the fillers that it would tidy away. They
# are model-written, and about nothing that a picture description would mention.
PROMPTS = {
    "en": "Well, uh, my, my neighbour, um, he took the, uh, the early train on, um, on Tues- on Tuesday. Hmm, er, "
    "then he, uh, he walked.",
    "es": "Pues, eh, mi, mi vecino, em, tomó el, eh, el primer tren el, este, el mar- el martes. Mmm, o sea, luego, "
    "eh, luego caminó.",
    "pt": "Bom, é, o meu, o meu vizinho, ahn, pegou o, é, o primeiro trem na, hum, na ter- na terça, né. Ah, aí ele, "
    "eh, ele caminhou.",
    "zh": "嗯，那个，我的，我的邻居，呃，他坐了，嗯，坐了星期，星期二的早班火车。啊，然后他，呃，他就走路。",
}

OTHER_LANGUAGE = "language"  # Whisper is sure of another language than the one that is set
WARNINGS = {
    "loop": "The recogniser fell into a loop of repeated words in {cases}. The repeats were cut to three. Listen to "
    "it, and correct the transcript.",
    "unprompted": "The recogniser looped or repeated its prompt in {cases}, so that part was transcribed without the "
    "prompt, and may lack fillers. Listen to it, and correct the transcript.",
    "no prompt": "There is no prompt for the language of {cases}, so fillers may be lost. Write one in `audio.prompt`.",
    "soft": "Speech that is much softer than the loudest sound was made louder in {cases}. It could be a voice in the "
    "background. Listen to it, and correct the transcript.",
}


@dataclass(frozen=True)
class Request:
    """A recording to be transcribed, in a language and after a prompt."""

    recording: Recording
    language: str
    prompts: dict[str, str]  # by language

    @classmethod
    def of(cls, recording: Recording, audio: AudioSettings) -> "Request":
        return cls(recording, audio.language, prompts_of(audio))

    def prompt_for(self, language: str) -> str | None:
        return self.prompts.get(language, self.prompts.get(ANY))

    @cached_property
    def name(self) -> str:
        """A digest of the request, which is equal for copies of a recording under any file name."""
        recording = self.recording
        sound = recording.checksum, recording.channel, recording.spans, recording.others
        return digest([VERSION, *sound, self.language, self.prompts])


def prompts_of(audio: AudioSettings) -> dict[str, str]:
    """The prompts by language: only those that can be used, so that editing another transcribes nothing."""
    prompts = {ANY: audio.prompt} if isinstance(audio.prompt, str) else PROMPTS | (audio.prompt or {})
    return {code: text for code, text in prompts.items() if audio.language in (code, ANY_LANGUAGE) or code == ANY}


def requests_of(records: Sequence[Record], audio: AudioSettings | None) -> list[Request]:
    """A request for each record that is a recording."""
    return [Request.of(record.recording, audio) for record in records if record.recording and audio]


class Transcription(BaseModel):
    """What the recogniser made of one recording."""

    phrases: list[str]  # with a pause between each two
    language: str = ""
    doubts: list[str] = []  # warnings, under their stored name: keys of WARNINGS, or OTHER_LANGUAGE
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


def _with_words(record: Record, transcription: Transcription, reading: Reading, findings: Findings) -> Record:
    """A recording's record, with its transcription in place of the stand-in."""
    if OTHER_LANGUAGE in transcription.doubts:
        raise Unreadable(
            f"{record.place}: it sounds like {transcription.likeliest_language or 'another language'}, and "
            f"`audio.language` is {transcription.language}, so Whisper would translate it. Correct that setting, or "
            "set it to auto. If Whisper is wrong, put a transcript beside the recording."
        )
    text = transcription.text(reading.pauses)
    if not text:
        raise Unreadable(
            f"{record.place}: no speech was found in it. Check audio.channel and audio.segments; or put a transcript "
            "beside it, remove it, or set skip_unreadable: true."
        )
    findings.warn(*(Case(WARNINGS[warning], record.place) for warning in transcription.doubts))
    # The participant's microphone may have picked up the examiner.
    check_prompts(text, record.place, reading, findings, is_marked=bool(record.recording and record.recording.spans))
    return replace(record, text=text)


def _with_times(record: Record, transcription: Transcription) -> Record:
    """A recording's record, with the times of its speech. Its words may be the recogniser's or a correction's."""
    turns = transcription.turns
    if not turns:
        return record
    delivery = replace(record.delivery, turns=turns, pauses=len(pauses_in(turns)), is_detected=True)
    return replace(record, delivery=delivery)


def _warn_of_languages(name: str, by_id: Mapping[str, Transcription], findings: Findings) -> None:
    """Warns if a corpus's recordings are in several languages."""
    ids_by_language = defaultdict(list)
    for id_, transcription in by_id.items():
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


def with_transcriptions(
    name: str,
    records: Sequence[Record],
    reading: Reading,
    transcriptions: Mapping[str, Transcription],
    findings: Findings,
    corrections: Corrections | None = None,
) -> list[Record]:
    """The records of the corpus of that name, with their recordings' words, and without those that are unreadable.

    `transcriptions` go by their requests' names. A recording with neither one nor a correction keeps its stand-in.
    """
    readable = []
    used: dict[str, Transcription] = {}  # by id
    unused_corrections = dict(corrections.files) if corrections else {}
    for record in records:
        transcription = None
        if record.recording and reading.audio:
            transcription = transcriptions.get(Request.of(record.recording, reading.audio).name)
        own = Findings()
        try:
            if corrections and record.recording and record.id in unused_corrections:
                path = unused_corrections.pop(record.id)
                own.note(Case(f"{name}: your correction was used in {{cases}}.", str(path)))
                record = finish_record(corrections.applied(record, own), reading)
            elif transcription:
                record = finish_record(_with_words(record, transcription, reading, own), reading)
                used[record.id] = transcription
            if not own.errors:
                record = replace(record, warnings=[*record.warnings, *own.warnings])
                readable.append(_with_times(record, transcription) if transcription else record)
        except Unreadable as error:
            own.unreadable(error, reading.skip_unreadable)
        findings.extend(own)
    if unused_corrections:
        paths = some(unused_corrections.values())
        findings.warn(f"{name}: not used, since no recording of that id is read: {paths}.")
    _warn_of_languages(name, used, findings)
    findings.merge()
    return readable
