"""Transcription against Whisper's defaults in Transformers' own pipeline: words, fillers, pauses and speed.

The folder holds WAV files, each with its words (.lab) and word times (.TextGrid). At least two are needed.
"""

import argparse
import re
import sys
import tempfile
import time
from collections.abc import Sequence
from difflib import SequenceMatcher
from itertools import pairwise
from pathlib import Path

import numpy as np
from praatio import textgrid
from transformers import pipeline

from da4icl.corpus.audio.sound import RATE
from da4icl.corpus.record import Recording
from da4icl.engine.lock import ModelLock
from da4icl.settings import AudioSettings, ModelSettings
from da4icl.transcription.records import Request
from da4icl.transcription.voice import Samples, read_sound
from da4icl.transcription.whisper import BATCH, Whisper, transcriptions

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from sounds import silence, write

FILLERS = ("uh", "um")
SPELLINGS = {"yknow": "you know", "all right": "alright"}
PAUSE = "..."


def words(text: str, pauses: bool = False) -> list[str]:
    """A text's words in one spelling, and its pauses if they are wanted."""
    text = text.lower()
    for variant, usual in SPELLINGS.items():
        text = text.replace(variant, usual)
    return re.findall(r"[\w']+|\.\.\." if pauses else r"[\w']+", text)


def count_errors(truth: Sequence[str], transcribed: Sequence[str]) -> int:
    """Levenshtein's distance."""
    row = list(range(len(transcribed) + 1))
    for word in truth:
        before = row
        row = [before[0] + 1]
        for column, other in enumerate(transcribed):
            row.append(min(before[column] + (word != other), before[column + 1] + 1, row[column] + 1))
    return row[-1]


def words_in_place(truth: Sequence[str], transcribed: Sequence[str]) -> list[str]:
    """The words that were transcribed in their place."""
    blocks = SequenceMatcher(None, truth, transcribed, autojunk=False).get_matching_blocks()
    return [word for block in blocks for word in truth[block.a : block.a + block.size]]


def summary(truths: Sequence[str], texts: Sequence[str]) -> str:
    """How many words the texts have wrong, and how many fillers they keep."""
    total = errors = fillers = fillers_kept = 0
    for truth, transcribed in zip(map(words, truths), map(words, texts), strict=True):
        total += len(truth)
        errors += count_errors(truth, transcribed)
        fillers += sum(word in FILLERS for word in truth)
        fillers_kept += sum(word in FILLERS for word in words_in_place(truth, transcribed))
    return f"{errors} errors in {total} words ({errors / total:.1%}), {fillers_kept} of {fillers} fillers"


def with_pauses(clip: Path) -> list[str]:
    """The TextGrid's words, with each silence of a second or more."""
    grid = textgrid.openTextgrid(str(clip.with_suffix(".TextGrid")), includeEmptyIntervals=False)
    intervals = grid.tiers[0].entries
    labels = [intervals[0].label]
    for before, interval in pairwise(intervals):
        if interval.start - before.end >= 1:
            labels.append(PAUSE)
        labels.append(interval.label)
    return words(" ".join(labels), pauses=True)


class Contenders:
    """One model, run in our way and in Transformers' pipeline."""

    def __init__(self, model: str, scratch: Path) -> None:
        self.audio = AudioSettings(model=model)
        self.scratch = scratch
        locked = ModelLock().pin(self.audio.recogniser(ModelSettings()))
        self.whisper = Whisper(locked)
        self.pipeline = pipeline("automatic-speech-recognition", model, dtype=locked.dtype, device=self.whisper.device)

    def ours(self, *recordings: Recording) -> list[str]:
        requests = [Request.of(recording, self.audio) for recording in recordings]
        return [transcription.text(pauses=True) for _, transcription in transcriptions(self.whisper, requests)]

    def theirs(self, *recordings: Recording) -> list[str]:
        sounds = [read_sound(recording.path, None).chosen for recording in recordings]
        options = {"return_timestamps": True} if max(map(len, sounds)) > 30 * RATE else {}
        # Greedy, like ours and like Whisper's own default. The pipeline's five beams would only slow it.
        batch = {"batch_size": BATCH[self.whisper.device.type], "generate_kwargs": {"language": "en", "num_beams": 1}}
        return [result["text"] for result in self.pipeline(sounds, **options, **batch)]

    def save(self, *channels: Samples, **who_speaks: object) -> Recording:
        """A recording of these channels. `who_speaks` is its `channel`, or its `spans` and `others`."""
        path = write(self.scratch / f"{len(list(self.scratch.iterdir()))}.wav", *channels)
        return Recording(path, path.name, len(channels[0]) / RATE, **who_speaks)

    def compare(self, title: str, recordings: Sequence[Recording], truths: Sequence[str]) -> list[str]:
        """Prints how both do, and returns our texts."""
        seconds = sum(recording.seconds for recording in recordings)
        print(f"{title}, {seconds:.0f} s")
        for name, contender in {"Whisper's defaults": self.theirs, "da4icl": self.ours}.items():
            started = time.perf_counter()
            texts = contender(*recordings)
            rate = seconds / (time.perf_counter() - started)
            outcome = summary(truths, texts) if any(truths) else texts
            print(f"  {name}: {outcome}; {rate:.1f} s of audio a second", flush=True)
        return texts


def report_pauses(clips: Sequence[Path], texts: Sequence[str]) -> None:
    true_pauses = in_place = 0
    for truth, text in zip(map(with_pauses, clips), texts, strict=True):
        true_pauses += truth.count(PAUSE)
        in_place += words_in_place(truth, words(text, pauses=True)).count(PAUSE)
    marked = sum(text.count(PAUSE) for text in texts)
    print(f"  pauses: {in_place} of {true_pauses} in their place; {marked} marked in all")


def report_lengths(contenders: Contenders, sounds: list[Samples], truths: list[str]) -> None:
    """A full batch of short recordings, and one long one."""
    contenders.compare("Eight recordings", list(map(contenders.save, (sounds * 8)[:8])), (truths * 8)[:8])
    joined = contenders.save(np.concatenate(sounds * 4))
    (text,) = contenders.compare("One joined recording", [joined], [" ".join(truths * 4)])
    last_truth = truths[-1]
    last_words = words(text)[-len(words(last_truth)) :]
    print("  its last clip:", summary([last_truth], [" ".join(last_words)]))


def report_noise(contenders: Contenders) -> None:
    noise = np.random.default_rng(0).normal(size=20 * RATE)
    recordings = [contenders.save(level * noise) for level in (0, 0.003, 0.1)]
    contenders.compare("Silence, faint noise, loud noise", recordings, [""])


def report_two_speakers(contenders: Contenders, participant: Samples, examiner: Samples, truth: str) -> None:
    """Whether only the participant is transcribed, by a channel and by segments."""
    at_once = contenders.save(participant, examiner, channel=0)
    print("Both at once, a channel each:", summary([truth], contenders.ours(at_once)))

    half = len(examiner) // 2
    sound = np.concatenate([examiner[:half], participant, examiner[half:], silence(1)])
    start, end = half / RATE, (half + len(participant)) / RATE
    in_turns = contenders.save(sound, spans=((start, end),), others=((0, start), (end, len(sound) / RATE)))
    print("In turns, by segments:", summary([truth], contenders.ours(in_turns)))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--model", default=AudioSettings().model)
    arguments = parser.parse_args()
    clips = sorted(arguments.folder.glob("*.wav"))
    sounds = [read_sound(clip, None).chosen for clip in clips]
    truths = [clip.with_suffix(".lab").read_text() for clip in clips]
    with tempfile.TemporaryDirectory() as scratch:
        contenders = Contenders(arguments.model, Path(scratch))
        texts = contenders.compare("The clips", list(map(contenders.save, sounds)), truths)
        report_pauses(clips, texts)
        report_lengths(contenders, sounds, truths)
        report_noise(contenders)
        report_two_speakers(contenders, participant=sounds[0], examiner=sounds[1], truth=truths[0])


if __name__ == "__main__":
    main()
