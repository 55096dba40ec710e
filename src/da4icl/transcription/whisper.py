"""Whisper on a batch of windows, with the same prompt before each."""

import logging
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
import torch
from safetensors import SafetensorError
from torch import Tensor
from transformers import AutoProcessor, GenerationMixin, WhisperForConditionalGeneration
from transformers.modeling_outputs import BaseModelOutput

from da4icl.corpus.audio.sound import RATE
from da4icl.engine import devices
from da4icl.engine.loading import from_folder, model_folder, quiet_transformers
from da4icl.errors import StudyError
from da4icl.transcription.faults import echoes, without_loops
from da4icl.transcription.recogniser import Recogniser
from da4icl.transcription.voice import Window

log = logging.getLogger(__name__)

STATES_A_SECOND = 50  # of the encoder
FIRST_WITHOUT_SPACES = "\u0e00"  # Thai; Chinese and Japanese come later


class Words(NamedTuple):
    """What Whisper sequences of one window."""

    phrases: list[str]  # with a pause between each two
    doubts: list[str]


def boundary(before: np.ndarray, allowed: Sequence[int]) -> int:
    """Where to part tokens at a moment, given the share of each one's attention that lies before it."""
    agreement = np.append(0, np.cumsum(before - 0.5))
    return int(allowed[int(agreement[list(allowed)].argmax())])


class Whisper:
    """A loaded model. `encode` gives the states of windows, from which `languages` and `words` read."""

    def __init__(self, recogniser: Recogniser) -> None:
        quiet_transformers()
        locked = recogniser.model
        self.device = devices.pick_device(recogniser.device)
        if self.device.type == "cuda" and locked.dtype == "bfloat16" and devices.best_dtype(self.device) != "bfloat16":
            raise StudyError(
                f"The recogniser is locked to bfloat16, which {devices.device_name(self.device)} lacks. "
                "Use a newer GPU, or set `audio.dtype: float16`."
            )
        folder = model_folder(locked, weights=True)
        threads = devices.use_cpus(recogniser.threads)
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
        """The heads that follow the sound in time, by block and number. If the model names none, all later blocks'."""
        blocks = self._model.config.decoder_layers
        heads = self._model.config.decoder_attention_heads
        later = [(block, head) for block in range(blocks // 2, blocks) for head in range(heads)]
        named = list(getattr(self._config, "alignment_heads", None) or ())
        # A distilled model may still name its teacher's. Then even those that it has mean nothing.
        return named if named and all(block < blocks and head < heads for block, head in named) else later

    def _attention(self, states: Tensor, opening: list[int], tokens: list[int], seconds: float) -> np.ndarray:
        """Where in the window each token was heard, of shape (tokens, states)."""
        decoder = self._model.get_decoder()
        heads = self._heads()
        outputs: dict[Any, Tensor] = {}  # of each projection, for the one window

        def keep_output(projection: Any, inputs: Any, output: Tensor) -> None:
            outputs[projection] = output[0]

        with ExitStack() as hooks:
            for block in {block for block, _ in heads}:
                attention = decoder.layers[block].encoder_attn
                hooks.enter_context(attention.q_proj.register_forward_hook(keep_output))
                hooks.enter_context(attention.k_proj.register_forward_hook(keep_output))
            ids = torch.tensor([[*opening, *tokens[:-1]]], device=self.device)
            decoder(input_ids=ids, encoder_hidden_states=states[None], use_cache=False)

        weights = []
        for block, head in heads:
            attention = decoder.layers[block].encoder_attn
            width = slice(head * attention.head_dim, (head + 1) * attention.head_dim)
            queries = outputs[attention.q_proj][len(opening) - 1 :, width]
            keys = outputs[attention.k_proj][: max(round(seconds * STATES_A_SECOND), 1), width]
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
        """The text of a window's tokens, parted at each of its pauses."""
        cuts = [0] * len(window.pauses)
        if tokens and window.pauses:
            shares_before = self._attention(states, opening, tokens, len(window.sound) / RATE).cumsum(1)
            allowed = [0, *self._word_starts(tokens), len(tokens)]
            last_state = shares_before.shape[1] - 1
            moments = [min(round(pause * STATES_A_SECOND), last_state) for pause in window.pauses]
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
                    results.append(Words(again.phrases, again.doubts or ["unprompted"]))
                else:
                    phrases = list(self._phrases(window, window_states, opening, loopless))
                    results.append(Words(phrases, ["loop"] if is_endless else []))
        return results
