"""Runs recordings through Whisper in batches of windows, holding one recording's sound at a time."""

import logging
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack
from itertools import islice, pairwise
from typing import Any, NamedTuple

import numpy as np
import torch
from safetensors import SafetensorError
from torch import Tensor
from transformers import AutoProcessor, GenerationMixin, WhisperForConditionalGeneration
from transformers.modeling_outputs import BaseModelOutput

from da4icl.corpus.audio.sound import RATE
from da4icl.corpus.words import normalise
from da4icl.engine import devices
from da4icl.engine.cache import COMPUTING, installed
from da4icl.engine.loading import from_folder, quiet_transformers
from da4icl.engine.lock import LockedModel, model_folder
from da4icl.errors import StudyError
from da4icl.settings.types import ANY_LANGUAGE
from da4icl.transcription.records import EDITION, OTHER_LANGUAGE, Request, Transcription
from da4icl.transcription.voice import Window, find_speech, pack_windows

log = logging.getLogger(__name__)

STATES_PER_SECOND = 50  # of the encoder
FIRST_WITHOUT_SPACES = "\u0e00"  # Thai; Chinese and Japanese come later
BATCH = {"cpu": 8, "mps": 8, "cuda": 32}  # windows
SURE = 0.9  # the probability of another language, from which a recording is refused

# Whisper goes wrong in two ways: it repeats itself without end, or it repeats its prompt.
LOOP = 8  # times in a row. People repeat themselves too, and patients more, but seldom this often.
LONG_LOOP = 60  # tokens of repeats. A long phrase cannot come `LOOP` times before the window's tokens run out.
KEPT = 3  # repeats to which a loop is cut
LONGEST_PHRASE = 30  # tokens
ECHO = 4  # words, or pairs of Chinese characters, in a row
SHORTEST_ECHO = 15  # characters. A run of fillers and short words can agree with the prompt by chance.

_UNIT = re.compile(r"[\u3400-\u9fff]|[^\W\u3400-\u9fff]+")  # a Chinese character, or a word


def _units(text: str) -> list[str]:
    return _UNIT.findall(normalise(text))


def echoes(text: str, prompt: str) -> bool:
    """Whether a text repeats a stretch of the prompt."""
    padded_text = " ".join(["", *_units(text), ""])
    prompt_units = _units(prompt)
    size = ECHO * (2 if re.search(r"[\u3400-\u9fff]", prompt) else 1)
    runs = (" ".join(prompt_units[first : first + size]) for first in range(len(prompt_units) - size + 1))
    return any(f" {run} " in padded_text for run in runs if len(run) >= SHORTEST_ECHO)


def without_loops(tokens: list[int]) -> list[int]:
    """The tokens with each loop cut to `KEPT` repeats."""
    for start in range(len(tokens)):
        for size in range(1, min(LONGEST_PHRASE, (len(tokens) - start) // (KEPT + 1)) + 1):
            end = start + size
            while end < len(tokens) and tokens[end] == tokens[end - size]:
                end += 1
            if end - start >= max(min(LOOP * size, LONG_LOOP), (KEPT + 1) * size):
                return tokens[: start + KEPT * size] + without_loops(tokens[end:])
    return tokens


class Words(NamedTuple):
    """What Whisper made of one window."""

    phrases: list[str]  # with a pause between each two
    warnings: list[str]  # keys of WARNINGS


def boundary(before: np.ndarray, allowed: Sequence[int]) -> int:
    """Where to split tokens at a moment, given the share of each one's attention that lies before it."""
    agreement = np.append(0, np.cumsum(before - 0.5))
    return int(allowed[int(agreement[list(allowed)].argmax())])


class Whisper:
    """A loaded model. `encode` gives the states of windows, from which `languages` and `words` read."""

    def __init__(self, locked: LockedModel, device: str = "auto", threads: int | None = None) -> None:
        quiet_transformers()
        self.device = devices.pick_device(device)
        if self.device.type == "cuda" and locked.dtype == "bfloat16" and devices.best_dtype(self.device) != "bfloat16":
            raise StudyError(
                f"The recogniser is locked to bfloat16, which {devices.device_name(self.device)} lacks. "
                "Use a newer GPU, or set `audio.dtype: float16`."
            )
        folder = model_folder(locked, weights=True)
        threads = devices.use_cpus(threads)
        log.info("Loading %s in %s on %s, with %d threads", locked.name, locked.dtype, self.device, threads)
        try:
            self._processor = AutoProcessor.from_pretrained(folder)
            options = {"dtype": getattr(torch, locked.dtype), "device_map": self.device}
            self._model = from_folder(WhisperForConditionalGeneration, folder, **options).eval()
        except (OSError, SafetensorError, ValueError) as error:
            raise StudyError(f"Cannot load the recogniser in {folder}: {error} Download or save it again.") from None
        devices.keep_freed_memory()
        self._tokenizer = self._processor.tokenizer
        self._config = self._model.generation_config
        tokens = getattr(self._config, "lang_to_id", {}) if getattr(self._config, "is_multilingual", True) else {}
        self._languages = {code.strip("<|>"): token for code, token in tokens.items()}

    @torch.inference_mode()
    def encode(self, windows: Sequence[Window]) -> Tensor:
        """The encoder's states, of shape (windows, states, width)."""
        sounds = [window.sound for window in windows]
        features = self._processor.feature_extractor(sounds, sampling_rate=RATE, return_tensors="pt").input_features
        with devices.attention_for_any_length():
            return self._model.get_encoder()(features.to(self.device, self._model.dtype)).last_hidden_state

    @torch.inference_mode()
    def languages(self, states: Tensor) -> list[dict[str, float]]:
        """For each window, each language's probability."""
        if not self._languages:
            return [{"en": 1.0}] * len(states)
        start = torch.full((len(states), 1), self._config.decoder_start_token_id, device=self.device)
        logits = self._model(encoder_outputs=(states,), decoder_input_ids=start, use_cache=False).logits[:, 0]
        shares = logits[:, list(self._languages.values())].float().softmax(1).tolist()
        return [dict(zip(self._languages, row, strict=True)) for row in shares]

    def _opening(self, language: str, prompt: str) -> list[int]:
        """The tokens from which Whisper goes on: the prompt, the language and the task."""
        token = self._tokenizer.convert_tokens_to_ids
        text = self._tokenizer(f" {prompt.strip()}", add_special_tokens=False, split_special_tokens=True).input_ids
        task = [self._languages[language], token("<|transcribe|>")] if self._languages else []
        previous = [token("<|startofprev|>"), *text] if prompt.strip() else []
        return [*previous, self._config.decoder_start_token_id, *task, token("<|notimestamps|>")]

    def _generate(self, states: Tensor, opening: list[int]) -> list[list[int]]:
        """Each window's tokens, greedily. Whisper's `generate` would cut the windows anew, and takes no states."""
        end = self._tokenizer.eos_token_id
        config = self._model.config
        sequences = GenerationMixin.generate(
            self._model,
            encoder_outputs=BaseModelOutput(states),
            decoder_input_ids=torch.tensor([opening] * len(states), device=self.device),
            decoder_start_token_id=opening[0],
            max_length=config.max_target_positions,
            do_sample=False,
            num_beams=1,
            # Every token after the end's is a mark or a time.
            suppress_tokens=[*(self._config.suppress_tokens or ()), *range(end + 1, config.vocab_size)],
        )
        return [row[: row.index(end)] if end in row else row for row in sequences[:, len(opening) :].tolist()]

    def _heads(self) -> list[tuple[int, int]]:
        """The heads that follow the sound in time, by layer and number. If the model names none, all later layers'."""
        layers = self._model.config.decoder_layers
        heads = self._model.config.decoder_attention_heads
        later = [(layer, head) for layer in range(layers // 2, layers) for head in range(heads)]
        named = list(getattr(self._config, "alignment_heads", None) or ())
        # A distilled model may still name its teacher's. Then even those that it has mean nothing.
        return named if named and all(layer < layers and head < heads for layer, head in named) else later

    def _attention(self, states: Tensor, opening: list[int], tokens: list[int], seconds: float) -> np.ndarray:
        """Where in the window each token was spoken, of shape (tokens, states)."""
        decoder = self._model.get_decoder()
        heads = self._heads()
        outputs: dict[Any, Tensor] = {}  # of each projection, for the one window

        def keep_output(projection: Any, inputs: Any, output: Tensor) -> None:
            outputs[projection] = output[0]

        with ExitStack() as hooks:
            for layer in {layer for layer, _ in heads}:
                attention = decoder.layers[layer].encoder_attn
                hooks.enter_context(attention.q_proj.register_forward_hook(keep_output))
                hooks.enter_context(attention.k_proj.register_forward_hook(keep_output))
            ids = torch.tensor([[*opening, *tokens[:-1]]], device=self.device)
            decoder(input_ids=ids, encoder_hidden_states=states[None], use_cache=False)

        weights = []
        for layer, head in heads:
            attention = decoder.layers[layer].encoder_attn
            width = slice(head * attention.head_dim, (head + 1) * attention.head_dim)
            queries = outputs[attention.q_proj][len(opening) - 1 :, width]
            keys = outputs[attention.k_proj][: max(round(seconds * STATES_PER_SECOND), 1), width]
            weights.append((queries.float() @ keys.float().T / attention.head_dim**0.5).softmax(1))
        return torch.stack(weights).mean(0).cpu().numpy()

    def _text(self, tokens: Sequence[int]) -> str:
        return str(self._tokenizer.decode(tokens, clean_up_tokenization_spaces=False))

    def _word_starts(self, tokens: list[int]) -> Iterator[int]:
        """The positions of the tokens that begin a word."""
        for position in range(len(tokens)):
            first = self._text(tokens[position : position + 4])[:1]  # one character can take four tokens
            if first.isspace() or (first.isalpha() and first >= FIRST_WITHOUT_SPACES):
                yield position

    def _phrases(self, window: Window, states: Tensor, opening: list[int], tokens: list[int]) -> Iterator[str]:
        """The text of a window's tokens, split at each of its pauses."""
        cuts = [0] * len(window.pauses)
        if tokens and window.pauses:
            shares_before = self._attention(states, opening, tokens, len(window.sound) / RATE).cumsum(1)
            allowed = [0, *self._word_starts(tokens), len(tokens)]
            last_state = shares_before.shape[1] - 1
            moments = [min(round(pause * STATES_PER_SECOND), last_state) for pause in window.pauses]
            cuts = sorted(boundary(shares_before[:, moment], allowed) for moment in moments)
        return (self._text(tokens[first:last]) for first, last in pairwise([0, *cuts, len(tokens)]))

    @torch.inference_mode()
    def words(self, windows: Sequence[Window], states: Tensor, language: str, prompt: str) -> list[Words]:
        """Each window's words. One on which Whisper loops or repeats the prompt is done again without the prompt."""
        opening = self._opening(language, prompt)
        most_tokens = self._model.config.max_target_positions - len(opening)
        results = []
        with devices.attention_for_any_length():
            for window, window_states, tokens in zip(windows, states, self._generate(states, opening), strict=True):
                loopless = without_loops(tokens)
                is_endless = loopless != tokens or len(tokens) >= most_tokens
                if prompt and (is_endless or not tokens or echoes(self._text(tokens), prompt)):
                    (again,) = self.words([window], window_states[None], language, "")
                    results.append(Words(again.phrases, again.warnings or ["unprompted"]))
                else:
                    phrases = list(self._phrases(window, window_states, opening, loopless))
                    results.append(Words(phrases, ["loop"] if is_endless else []))
        return results


class _Draft:
    """The transcription of a recording whose windows are on their way."""

    def __init__(self, request: Request, transcription: Transcription) -> None:
        self.request = request
        self.transcription = transcription

    def warn(self, warning: str) -> None:
        if warning not in self.transcription.doubts:
            self.transcription.doubts.append(warning)

    def settle_language(self, probabilities: dict[str, float]) -> None:
        """Takes the language that is set, or else the one that is likeliest in the first window."""
        likeliest = max(probabilities, key=lambda language: probabilities[language])
        language = likeliest if self.request.language == ANY_LANGUAGE else self.request.language
        self.transcription.language = language
        self.transcription.likeliest_language = likeliest
        if likeliest != language and probabilities[likeliest] > SURE:
            self.warn(OTHER_LANGUAGE)
        if self.request.prompt_for(language) is None:
            self.warn("no prompt")

    def add(self, window: Window, words: Words) -> None:
        """A window's first phrase goes on from the last one, unless a pause lies between."""
        continuation, *phrases = ["", *words.phrases] if window.follows_pause else words.phrases
        self.transcription.phrases[-1] += f" {continuation}"
        self.transcription.phrases += phrases
        for warning in words.warnings:
            self.warn(warning)


class _Piece(NamedTuple):
    """A window, and the transcription that it is part of."""

    draft: _Draft
    window: Window


def _transcribe(whisper: Whisper, batch: Sequence[_Piece]) -> list[Words]:
    states = whisper.encode([piece.window for piece in batch])
    first_windows: dict[_Draft, int] = {}  # of the recordings whose language is not yet settled
    for number, piece in reversed(list(enumerate(batch))):
        if not piece.draft.transcription.language:
            first_windows[piece.draft] = number
    if first_windows:
        languages = whisper.languages(states[list(first_windows.values())])
        for draft, probabilities in zip(first_windows, languages, strict=True):
            draft.settle_language(probabilities)

    # Windows can be decoded together only if they open with the same tokens.
    groups = defaultdict(list)
    for number, (draft, _) in enumerate(batch):
        language = draft.transcription.language
        groups[language, draft.request.prompt_for(language) or ""].append(number)
    words: dict[int, Words] = {}
    for (language, prompt), numbers in groups.items():
        windows = [batch[number].window for number in numbers]
        words.update(zip(numbers, whisper.words(windows, states[numbers], language, prompt), strict=True))
    return [words[number] for number in range(len(batch))]


def _transcribe_within_memory(whisper: Whisper, batch: Sequence[_Piece]) -> list[Words]:
    """Halves a batch until it fits."""
    try:
        return _transcribe(whisper, batch) if batch else []
    except RuntimeError as error:
        if not devices.is_out_of_memory(error):
            raise
        if len(batch) == 1:
            raise StudyError("Out of memory while transcribing. Use a smaller audio.model, or a larger GPU.") from None
    half = len(batch) // 2
    return _transcribe_within_memory(whisper, batch[:half]) + _transcribe_within_memory(whisper, batch[half:])


def transcriptions(whisper: Whisper, requests: Iterable[Request]) -> Iterator[tuple[Request, Transcription]]:
    """Each request with its transcription, as soon as its last window is done."""
    device = devices.device_name(whisper.device)
    versions = sorted(installed(*COMPUTING, "av", "silero-vad"))
    drafts: list[_Draft] = []

    def every_piece() -> Iterator[_Piece]:
        for request in requests:
            speech = find_speech(request.recording)
            empty = Transcription(phrases=[""], device=device, versions=versions, edition=EDITION, turns=speech.turns())
            draft = _Draft(request, empty)
            drafts.append(draft)
            if speech.is_lifted:
                draft.warn("soft")
            yield from (_Piece(draft, window) for window in pack_windows(speech))
            del speech  # before the next recording is decoded

    pieces = every_piece()
    size = BATCH[whisper.device.type]
    ahead = list(islice(pieces, 1))  # one window more than a batch, which shows whose recording is not finished
    while ahead or drafts:
        ahead += islice(pieces, size)
        batch, ahead = ahead[:size], ahead[size:]
        for piece, words in zip(batch, _transcribe_within_memory(whisper, batch), strict=True):
            piece.draft.add(piece.window, words)
        unfinished = ahead[0].draft if ahead else None
        while drafts and drafts[0] is not unfinished:
            draft = drafts.pop(0)
            yield draft.request, draft.transcription
