"""Recordings as a corpus's records: checked, and as yet without words."""

from collections.abc import Sequence
from pathlib import Path

from da4icl.corpus.audio import sound
from da4icl.corpus.audio.speaker_times import SpeakerTimes
from da4icl.corpus.formats.examiner import check_share, refuse_mixed
from da4icl.corpus.formats.registry import clean_id
from da4icl.corpus.record import RECORDING, Record, Recording
from da4icl.delivery import Delivery, Spans
from da4icl.findings import Case, Findings, Severity, Unreadable
from da4icl.hashing import checksum
from da4icl.settings import AudioSettings, Reading

MIXED = (
    "The examiner's words would be transcribed as the participant's in {cases}. Say who speaks when with "
    "`audio.segments` (--segments), or set `audio.channel` if each person is on a channel of their own."
)


def _seconds_in(spans: Spans) -> float:
    return sum(end - start for start, end in spans)


def open_recording(path: Path, reading: Reading, times: SpeakerTimes | None, findings: Findings) -> Record:
    """A recording's record, once the whole file has been checked. Its checksum stands in for its text."""
    from da4icl.corpus.audio.mixing import has_one_microphone

    audio = reading.audio or AudioSettings()
    seconds, channels, warnings = sound.examine(path)
    findings.warn(*(Case(kind, str(path)) for kind in warnings))
    if audio.channel is not None and audio.channel >= channels:
        count = f"{channels} channels" if channels > 1 else f"{channels} channel"
        raise Unreadable(
            f"{path}: it has {count}, and audio.channel is {audio.channel}. They count from 0, which is the left one."
        )
    participant, others = times.spans(path, seconds, reading.speaker, findings) if times else (None, ())
    if participant:
        check_share(_seconds_in(participant), _seconds_in(participant + others), str(path), reading, findings)
    elif audio.channel is None or has_one_microphone(path):
        refuse_mixed(MIXED, str(path), reading, findings)
    recording = Recording(path, checksum(path), seconds, audio.channel, participant, others)
    delivery = Delivery(is_recognised=True)
    return Record(
        clean_id(path.name), str(path), recording.checksum, read_from=RECORDING, recording=recording, delivery=delivery
    )


def hours(seconds: float) -> str:
    """A length of time, in words."""
    text = f"{seconds / 3600:,.2f} hours"
    return f"{text} ({seconds / 60:.1f} minutes)" if seconds < 3600 else text


def note_sources(name: str, records: Sequence[Record], findings: Findings) -> None:
    """Says how many of a corpus's transcripts come from recordings, and warns if only some do."""
    recordings = [record.recording for record in records if record.recording]
    if not recordings:
        return
    total = hours(sum(recording.seconds for recording in recordings))
    findings.note(f"{name}: {len(recordings)} transcripts come from recordings, {total} of audio.")
    if len(recordings) < len(records):
        warning = (
            f"{name}: {len(recordings)} transcripts come from recordings and {len(records) - len(recordings)} from "
            "text. If people typed those and that goes with the class, a method can learn it in place of the class."
        )
        findings.warn(warning, severity=Severity.BIASED, public=warning)
