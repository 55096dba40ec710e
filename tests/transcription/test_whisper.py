"""The real detector, and the real whisper-tiny."""

import re
from pathlib import Path

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from sounds import SPEECH, clip, silence, write
from transformers import WhisperForConditionalGeneration, WhisperProcessor

from da4icl.corpus.audio.segments import length, outside
from da4icl.corpus.audio.sound import RATE
from da4icl.corpus.record import Recording
from da4icl.engine.lock import ModelLock, model_folder
from da4icl.errors import StudyError
from da4icl.settings import AudioSettings, ModelSettings
from da4icl.transcription.records import PROMPTS, Request
from da4icl.transcription.transcribing import check_recogniser
from da4icl.transcription.voice import Window, find_speech, pack_windows
from da4icl.transcription.whisper import Whisper, boundary, echoes, transcriptions, without_loops

TINY = "openai/whisper-tiny"
needs_speech = pytest.mark.skipif(not SPEECH.exists(), reason="needs the public recordings")


@pytest.fixture(scope="module")
def whisper():
    return Whisper(ModelLock().pin(ModelSettings(name=TINY, device="cpu")), "cpu", 1)


def recording(*channels):
    return Recording(write("a.wav", *channels), "", 0)


def windows(recording):
    return pack_windows(find_speech(recording))


def test_silence_and_noise_never_reach_the_recogniser():
    noise, time = np.random.default_rng(0).normal(size=5 * RATE), np.arange(5 * RATE) / RATE
    for sound in (silence(5), 0.002 * noise, 0.2 * noise, 0.3 * np.sin(2 * np.pi * 50 * time)):
        assert not list(windows(recording(sound)))


@needs_speech
@pytest.mark.parametrize("decibels", [26, 40])
def test_a_soft_voice_beside_a_loud_one_is_heard(whisper, decibels):
    sound = np.append(clip("cold")[: 3 * RATE], 10 ** (-decibels / 20) * clip("acoustic")[RATE : 4 * RATE])
    hiss = np.random.default_rng(0).normal(0, 1e-4, len(sound))
    ((_, heard),) = transcriptions(whisper, [Request.of(recording(sound + hiss), AudioSettings())])
    assert ("talking pretty fast" in heard.text(pauses=False), heard.doubts) == (True, ["soft"])


@needs_speech
def test_a_knock_hides_no_quiet_speech():
    sound = clip("acoustic")[: 5 * RATE]
    knocked = 0.005 * sound
    knocked[3 * RATE : 3 * RATE + 200] = np.random.default_rng(0).uniform(-0.9, 0.9, 200)
    usual, lifted = find_speech(recording(sound)), find_speech(recording(knocked))
    assert (usual.is_plain, lifted.is_plain) == (True, False)
    assert length(outside(usual.spans, lifted.spans)) < 0.3


@needs_speech
@pytest.mark.parametrize("level", [1e-4, 1e-2])
def test_noise_beside_speech_is_not_lifted(level):
    spoken = find_speech(
        recording(np.append(clip("cold")[: 3 * RATE], np.random.default_rng(0).normal(0, level, 48000)))
    )
    assert (spoken.is_plain, spoken.spans[-1][1] < 3.3) == (True, True)


@needs_speech
def test_what_a_microphone_overhears_of_the_examiner_is_not_lifted():
    participant, examiner = clip("cold")[: 3 * RATE], clip("acoustic")[3 * RATE : 6 * RATE]
    path = write("a.wav", np.append(participant, 0.005 * examiner), np.append(0.005 * participant, examiner))
    assert not find_speech(Recording(path, "", 0, channel=0)).is_lifted


def test_a_teachers_alignment_heads_are_not_used(whisper, monkeypatch):
    monkeypatch.setattr(whisper._config, "alignment_heads", [[1, 0], [25, 6]])
    monkeypatch.setattr(whisper, "_generate", lambda states, opening: [whisper._opening("en", "the boy")[1:3]])
    (words,) = whisper.words([Window(silence(2), [1.0], False)], torch.zeros(1, 1500, 384), "en", "")
    assert (len(words.phrases), "".join(words.phrases)) == (2, " the boy")
    assert {block for block, _ in whisper._heads()} == {2, 3}


def test_a_recogniser_needs_its_tokenizer_in_either_form(whisper):
    source = model_folder(ModelLock().pin(ModelSettings(name=TINY, device="cpu")), weights=True)
    Path("copy").mkdir()
    for path in source.iterdir():
        if path.name != "tokenizer.json":
            Path("copy", path.name).symlink_to(path)
    model = ModelLock().pin(ModelSettings(name="copy", device="cpu"))
    check_recogniser(model, AudioSettings())
    opening = Whisper(model, "cpu", 1)._opening("en", PROMPTS["en"])
    assert opening == whisper._opening("en", PROMPTS["en"])
    Path("copy/vocab.json").unlink()
    with pytest.raises(StudyError, match="has no tokenizer"):
        check_recogniser(ModelLock().pin(ModelSettings(name="copy", device="cpu")), AudioSettings())


def test_bfloat16_is_refused_on_a_gpu_without_it(monkeypatch, recogniser):
    model = ModelLock().pin(ModelSettings(name=recogniser, device="cpu", dtype="bfloat16"))
    monkeypatch.setattr("da4icl.engine.devices.pick_device", lambda wanted: torch.device("cuda"))
    monkeypatch.setattr("da4icl.engine.devices.best_dtype", lambda device: "float16")
    monkeypatch.setattr("da4icl.engine.devices.device_name", lambda device: "Tesla T4")
    with pytest.raises(StudyError, match=r"Tesla T4 lacks.*audio\.dtype: float16"):
        Whisper(model, "cuda", 1)


def test_the_detector_leaves_torchs_threads():
    torch.set_num_threads(2)
    list(windows(recording(silence(1))))
    assert torch.get_num_threads() == 2
    torch.set_num_threads(1)


@needs_speech
def test_a_batch_gives_the_words_of_transformers_own_generate(whisper):
    model, processor = WhisperForConditionalGeneration.from_pretrained(TINY), WhisperProcessor.from_pretrained(TINY)
    batch = [Window(clip(name)[: 9 * RATE], [], False) for name in ("cold", "acoustic")]
    for window, words in zip(batch, whisper.words(batch, whisper.encode(batch), "en", PROMPTS["en"]), strict=True):
        features = processor(window.sound, sampling_rate=RATE, return_tensors="pt").input_features
        prompt = processor.get_prompt_ids(PROMPTS["en"], return_tensors="pt")
        plain = model.generate(features, prompt_ids=prompt, language="en", task="transcribe")
        assert [phrase.strip() for phrase in words.phrases] == [
            processor.decode(plain[0], skip_special_tokens=True).strip()
        ]


@needs_speech
def test_real_speech_has_its_fillers_and_its_pauses_in_their_places():
    # The tiny model's attention is too vague: it puts this pause one word early.
    whisper = Whisper(ModelLock().pin(ModelSettings(name="openai/whisper-base", device="cpu")), "cpu", 1)
    request = Request.of(recording(0.05 * clip("cold")), AudioSettings(language="auto"))
    ((_, heard),) = transcriptions(whisper, [request])
    words = " ".join(re.findall(r"\w+|\.\.\.", heard.text(pauses=True)))
    assert (heard.language, heard.doubts) == ("en", [])
    assert "uh ... and here" in words  # the TextGrid has 1.3 s of silence there
    assert len(re.findall(r"\b(?:uh|um)\b", words)) >= 4


@pytest.mark.parametrize(
    ("made", "text", "doubts"),
    [
        ([" he took the, uh, the early train on", " the boy"], " the boy", ["unprompted"]),
        ([" and so" * 100, " the boy"], " the boy", ["unprompted"]),
        ([" and so" * 100] * 2, " and so" * 3, ["loop"]),
        ([" no no no no no, uh, the boy"], " no no no no no, uh, the boy", []),
    ],
)
def test_an_echo_of_the_prompt_or_a_loop_is_done_again(whisper, monkeypatch, made, text, doubts):
    answers = iter(whisper._tokenizer(made, add_special_tokens=False).input_ids)
    monkeypatch.setattr(whisper, "_generate", lambda states, opening: [next(answers)])
    assert whisper.words([Window(silence(1), [], False)], torch.zeros(1), "en", PROMPTS["en"]) == [([text], doubts)]


def test_each_prompt_is_its_own_echo_and_fillers_are_not():
    assert all(echoes(f"xxx {prompt[5:].upper()}", prompt) for prompt in PROMPTS.values())
    assert not any(echoes("well, uh, my, my mother is, uh, the jar. 嗯，那个，我的妈妈", p) for p in PROMPTS.values())


@given(st.lists(st.integers(0, 10**6), unique=True, min_size=8, max_size=25), st.integers(1, 6), st.integers(1, 30))
def test_only_long_loops_are_cut(tokens, size, times):
    first, phrase, rest = tokens[:1], tokens[1 : size + 1], tokens[size + 1 :]
    assert without_loops(first + phrase * times + rest) == first + phrase * (times if times < 8 else 3) + rest


@given(st.lists(st.floats(0, 1), min_size=1, max_size=12))
def test_a_pause_goes_where_attention_agrees_most(before):
    agreement = [sum(before[:n]) + sum(1 - share for share in before[n:]) for n in range(len(before) + 1)]
    assert agreement[boundary(np.array(before), range(len(before) + 1))] == pytest.approx(max(agreement))
