"""`audio.segments`: finds the file that says who speaks when in a recording, and the participant's times in it."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from pathlib import Path

from da4icl.corpus.audio.annotations import audacity_labels, is_silence
from da4icl.corpus.audio.segment_files import READERS, RTTM, SEGMENTS, Stretch, recording_key, rttm_by_recording
from da4icl.corpus.audio.spans import merged
from da4icl.corpus.formats.grammar import participant_keys, speaker_key
from da4icl.corpus.listing import files_under
from da4icl.corpus.record import Spans
from da4icl.errors import some
from da4icl.findings import Findings, Unreadable

LATE = 2  # seconds by which a segment may run past the end of its recording


def _is_nobody(speaker: str) -> bool:
    """Whether a speaker's name marks silence. A blank one is someone unknown, and `SP` may be initials."""
    return len(speaker) > 2 and is_silence(speaker)


def _refuse_late(stretches: Sequence[Stretch], recording: Path, seconds: float) -> None:
    for stretch in stretches:
        if stretch.end > seconds + LATE:
            raise Unreadable(
                f"{stretch.place}: a segment ends at {stretch.end:.1f} s, and {recording} at {seconds:.1f} s. Check "
                "that the two belong together, and that the recording is whole."
            )


def _check_participant(stretches: Sequence[Stretch], recording: Path, speaker: str | None) -> None:
    """Refuses segments in which the participant says nothing."""
    milliseconds: Counter[str] = Counter()
    for stretch in stretches:
        milliseconds[speaker_key(stretch.speaker)] += round(1000 * (stretch.end - stretch.start))
    if not any(milliseconds[key] for key in participant_keys(speaker)):
        names = some(sorted({stretch.speaker for stretch in stretches}), 8) or "none"
        raise Unreadable(
            f"{recording}: its segments have no participant speech. Their speakers are {names}. Set `speaker` "
            "(--speaker for `da4icl text`) to the participant's, or name each file's in `speaker_file`."
        )


class SpeakerTimes:
    """The segments in a folder with a file for each recording, or in one file. An RTTM file may cover many."""

    def __init__(self, root: Path, encoding: str) -> None:
        self._root = root
        self._encoding = encoding
        self._files: dict[str, list[Path]] = defaultdict(list)  # by each recording's key
        self._shared: dict[str, list[Stretch]] = {}  # likewise, from files that cover several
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

    def _shared_for(self, id_: str) -> list[Stretch]:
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

    def _stretches(self, recording: Path, wanted: set[str], findings: Findings) -> list[Stretch]:
        files = self._files.get(recording_key(recording.name), [])
        files = [file for file in files if file.parent.name == recording.parent.name] or files
        if len(files) > 1:
            raise Unreadable(f"{recording}: it has several files of segments: {some(files)}. Remove all but one.")
        if files:
            (file,) = files
            return READERS[file.suffix.lower()](file, self._encoding, wanted, findings)
        if stretches := self._shared_for(recording.name):
            return stretches
        raise Unreadable(
            f"{recording}: {self._root} has no segments for it. Add a file of its name that ends in .csv, .rttm "
            "or .TextGrid, or Audacity's labels as .txt; or put a transcript beside it."
        )

    def spans(self, recording: Path, seconds: float, speaker: str | None, findings: Findings) -> tuple[Spans, Spans]:
        """When the participant speaks in a recording of that length, and when anyone else does."""
        wanted = participant_keys(speaker)
        stretches = [
            stretch
            for stretch in self._stretches(recording, wanted, findings)
            if not _is_nobody(stretch.speaker) or speaker_key(stretch.speaker) in wanted
        ]
        _refuse_late(stretches, recording, seconds)
        _check_participant(stretches, recording, speaker)
        participant = []
        others = []
        for stretch in stretches:
            if speaker_key(stretch.speaker) in wanted:
                participant.append((stretch.start, stretch.end))
            else:
                others.append((stretch.start, stretch.end))
        if max(end for _, end in participant) < min(1, seconds / 100):
            raise Unreadable(f"{stretches[0].place}: the segments end within a second. Give a CSV's in milliseconds.")
        return merged(participant), merged(others)
