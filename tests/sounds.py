"""Sound files for tests, and a recogniser that hears a word in each tone."""

import json
from pathlib import Path

import av
import numpy as np
import tiny
import torch
from helpers import SHARED_DATA

from da4icl.corpus.audio.sound import RATE
from da4icl.transcription.voice import read_sound
from da4icl.transcription.whisper import Words

SPEECH = SHARED_DATA / "speech"
CODECS = {".wav": "pcm_s16le", ".flac": "flac", ".mp3": "libmp3lame", ".m4a": "aac", ".ogg": "libopus"}
TONE, GAP = 0.25, 0.125


def write(path, *channels, rate=RATE, codec=None, **options):
    """The channels are at RATE."""
    path, layout = Path(path), ["mono", "stereo"][len(channels) - 1]
    path.parent.mkdir(parents=True, exist_ok=True)
    size = max(map(len, channels))
    values = np.array([np.pad(own, (0, size - len(own))) for own in channels], np.float32)
    with av.open(str(path), "w", **options) as container:
        stream = container.add_stream(codec or CODECS[path.suffix.lower()], rate=rate, layout=layout)
        if codec == "wmav2":  # which has no default
            stream.bit_rate = 32_000
        frame = av.AudioFrame.from_ndarray(values, format="fltp", layout=layout)
        frame.sample_rate, frame.pts = RATE, 0
        for each in (frame, None):
            container.mux(stream.encode(each))
    return path


def write_video(path, *tracks, codec="aac"):
    """Each track has pieces of sound by the second at which they start. The picture starts at 0."""
    with av.open(str(path), "w") as container:
        picture = container.add_stream("mpeg4", rate=2, width=16, height=16)
        streams = [container.add_stream(codec, rate=RATE, layout="mono") for _ in tracks]
        for frame in (av.VideoFrame.from_ndarray(np.zeros((24, 16), np.uint8), format="yuv420p"), None):
            container.mux(picture.encode(frame))
        for stream, pieces in zip(streams, tracks, strict=True):
            for start, sound in pieces.items():
                frame = av.AudioFrame.from_ndarray(sound[None], format="fltp", layout="mono")
                frame.sample_rate, frame.pts = RATE, round(start * RATE)
                container.mux(stream.encode(frame))
            container.mux(stream.encode(None))
    return Path(path)


def silence(seconds):
    return np.zeros(round(seconds * RATE), np.float32)


def said(text):
    """A tone for each word, and for a number that many seconds of silence."""
    time = np.arange(round(TONE * RATE)) / RATE

    def sound(word):
        if word not in tiny.WORDS:
            return silence(float(word))
        return np.append(0.5 * np.sin(2 * np.pi * (300 + 60 * tiny.WORDS.index(word)) * time), silence(GAP))

    return np.concatenate(list(map(sound, text.split()))).astype(np.float32)


def loud_spans(sound):
    step = RATE // 100
    is_loud = np.abs(sound[: len(sound) // step * step]).reshape(-1, step).max(1) > 0.2
    edges = np.flatnonzero(np.diff(np.r_[0, is_loud, 0])).reshape(-1, 2) / 100
    return tuple((float(start), float(end)) for start, end in edges if end - start > TONE / 2)


class ToneReader:
    """Stands in for Whisper, so that the right words are known."""

    loads, batches = 0, ()
    device = torch.device("cpu")

    def __init__(self, model, device, threads):
        type(self).loads += 1

    def encode(self, windows):
        type(self).batches += (len(windows),)
        return torch.zeros(len(windows))

    def languages(self, states):
        return [{"en": 0.99, "pt": 0.01}] * len(states)

    def words(self, windows, states, language, prompt):
        return [Words(self.phrases(window), []) for window in windows]

    def phrases(self, window):
        found = [""] * (len(window.pauses) + 1)
        for start, end in loud_spans(window.sound):
            pitch = np.abs(np.fft.rfft(window.sound[round(start * RATE) : round(end * RATE)], RATE)).argmax()
            found[np.searchsorted(window.pauses, start)] += " " + tiny.WORDS[round((pitch - 300) / 60)]
        return found


def save_card(folder):
    """The small files of a Whisper model."""
    tiny.tokenizer().save_pretrained(folder)
    (folder / "config.json").write_text(json.dumps({"model_type": "whisper"}))
    (folder / "pytorch_model.bin").write_bytes(b"stands for the weights")
    (folder / "generation_config.json").write_text(json.dumps({"lang_to_id": {"<|en|>": 1, "<|pt|>": 2}}))
    return folder


def clip(name):
    return read_sound(SPEECH / f"{name}_corpus.wav", None).chosen
