"""Recordings as a corpus's records: checked, with the participant's times, and as yet without words."""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from da4icl.corpus.audio import sound
from da4icl.corpus.audio.segments import (
    READERS,
    RTTM,
    SEGMENTS,
    Segment,
    audacity_labels,
    checked,
    is_silence,
    length,
    merged,
    recording_key,
    rttm_by_recording,
)
from da4icl.corpus.files import clean_id, files_under
from da4icl.corpus.record import RECORDING, Record, Recording
from da4icl.corpus.speakers import check_share, participant_keys, refuse_mixed, speaker_key
from da4icl.delivery import Delivery, Spans
from da4icl.errors import some
from da4icl.findings import Case, Findings, Severity, Unreadable
from da4icl.hashing import checksum
from da4icl.settings import AudioSettings, Reading

LATE = 2  # seconds by which a segment may run past the end of its recording
MIXED = (
    "The examiner's words would be transcribed as the participant's in {cases}. Say who speaks when with "
    "`audio.segments` (--segments), or set `audio.channel` if each person is on a channel of their own."
)


class SpeakerTimes:
    """The segments in a folder with a file for each recording, or in one file. An RTTM file may cover many."""

    def __init__(self, root: Path, encoding: str) -> None:
        self._root = root
        self._encoding = encoding
        self._files: dict[str, list[Path]] = defaultdict(list)  # by each recording's key
        self._shared: dict[str, list[Segment]] = {}  # likewise, from files that cover several
        if not root.exists():
            raise Unreadable(f"{root}: no such file or folder, from {Path.cwd()}. Correct audio.segments.")
        paths = files_under(root)
        for path in paths:
            suffix = path.suffix.lower()
            by_recording = rttm_by_recording(path, encoding) if suffix == RTTM else {}
            if len(by_recording) > 1:
                self._shared |= by_recording
            elif suffix in SEGMENTS:
                self._files[recording_key(path.stem)].append(path)
        # Labels with words can lie among the segments, so Audacity's count only where there is no other form.
        label_files = [path for path in paths if not self.has(path.stem) and audacity_labels(path, encoding)]
        for path in label_files:
            self._files[recording_key(path.stem)].append(path)

    def _shared_for(self, id_: str) -> list[Segment]:
        """Diarising tools write a space in a recording's name as an underscore."""
        key = recording_key(id_)
        return self._shared.get(key) or self._shared.get("_".join(key.split()), [])

    def has(self, id_: str) -> bool:
        """Whether there are segments for the recording of this id or name."""
        return recording_key(id_) in self._files or bool(self._shared_for(id_))

    def lend(self, id_: str) -> None:
        """One file that is given for one recording is that recording's, whatever its name."""
        if self._root.is_file() and not self._shared:
            self._files[recording_key(id_)] = [self._root] if self._root.suffix.lower() in READERS else []

    def _segments(self, recording: Path, wanted: set[str], findings: Findings) -> list[Segment]:
        files = self._files.get(recording_key(recording.name), [])
        files = [file for file in files if file.parent.name == recording.parent.name] or files
        if len(files) > 1:
            raise Unreadable(f"{recording}: it has several files of segments: {some(files)}. Remove all but one.")
        if files:
            (file,) = files
            return list(map(checked, READERS[file.suffix.lower()](file, self._encoding, wanted, findings)))
        if segments := self._shared_for(recording.name):
            return segments
        raise Unreadable(
            f"{recording}: {self._root} has no segments for it. Add a file of its name that ends in .csv, .rttm "
            "or .TextGrid, or Audacity's labels as .txt; or put a transcript beside it."
        )

    def spans(self, recording: Path, seconds: float, speaker: str | None, findings: Findings) -> tuple[Spans, Spans]:
        """When the participant speaks in a recording of that length, and when anyone else does."""
        wanted = participant_keys(speaker)
        segments = []
        participant = []
        others = []
        for segment in self._segments(recording, wanted, findings):
            if speaker_key(segment.label) in wanted:
                participant.append((segment.start, segment.end))
            elif len(segment.label) > 2 and is_silence(segment.label):  # a blank is someone, and `SP` may be initials
                continue
            else:
                others.append((segment.start, segment.end))
            if segment.end > seconds + LATE:
                raise Unreadable(
                    f"{segment.place}: a segment ends at {segment.end:.1f} s, and {recording} at {seconds:.1f} s. "
                    "Check that the two belong together, and that the recording is whole."
                )
            segments.append(segment)
        if not any(round(1000 * (end - start)) for start, end in participant):
            names = some(sorted({segment.label for segment in segments}), 8) or "none"
            raise Unreadable(
                f"{recording}: its segments have no participant speech. Their speakers are {names}. Set `speaker` "
                "(--speaker for `da4icl text`) to the participant's, or name each file's in `speaker_file`."
            )
        if max(end for _, end in participant) < min(1, seconds / 100):
            raise Unreadable(f"{segments[0].place}: the segments end within a second. Give a CSV's in milliseconds.")
        return merged(participant), merged(others)


def open_recording(path: Path, reading: Reading, times: SpeakerTimes | None, findings: Findings) -> Record:
    """A recording's record, once the whole file has been checked. Its checksum stands in for its text."""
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
        check_share(length(participant), length(participant + others), str(path), reading, findings)
    elif audio.channel is None or sound.has_one_microphone(path):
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
