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

from da4icl.corpus.sound import RATE
from da4icl.engine import devices
from da4icl.engine.loading import from_folder, model_folder, quiet_transformers
from da4icl.errors import StudyError
from da4icl.methods.task import Pretrained
from da4icl.transcription.faults import echoes, without_loops
from da4icl.transcription.voice import Window

log = logging.getLogger(__name__)

STATES_A_SECOND = 50  # of the encoder
FIRST_WITHOUT_SPACES = "\u0e00"  # Thai; Chinese and Japanese come later


class Words(NamedTuple):
    phrases: list[str]  # with a pause between each two
    doubts: list[str]


def boundary(before: np.ndarray, allowed: Sequence[int]) -> int:
    """Where to part tokens at a moment, given the share of each one's attention that lies before it."""
    agreement = np.append(0, np.cumsum(before - 0.5))
    return int(allowed[int(agreement[list(allowed)].argmax())])


class Whisper:
    def __init__(self, start: Pretrained) -> None:
        quiet_transformers()
        locked, self.device = start.model, devices.pick_device(start.device)
        if self.device.type == "cuda" and locked.dtype == "bfloat16" != devices.best_dtype(self.device):
            raise StudyError(
                f"The recogniser is locked to bfloat16, which {devices.device_name(self.device)} lacks. "
                "Use a newer GPU, or set `audio.dtype: float16`."
            )
        folder, threads = model_folder(locked, weights=True), devices.use_cpus(start.threads)
        log.info("Loading %s in %s on %s, with %d threads", locked.name, locked.dtype, self.device, threads)
        try:
            self._processor = AutoProcessor.from_pretrained(folder)
            options = {"dtype": getattr(torch, locked.dtype), "device_map": self.device}
            self._model = from_folder(WhisperForConditionalGeneration, folder, **options).eval()
        except (OSError, SafetensorError, ValueError) as error:
            raise StudyError(f"Cannot load the recogniser in {folder}: {error} Download or save it again.") from None
        devices.keep_freed_memory()
        self._tokenizer, self._config = self._processor.tokenizer, self._model.generation_config
        self._languages = {code.strip("<|>"): token for code, token in getattr(self._config, "lang_to_id", {}).items()}
        self._languages = self._languages if getattr(self._config, "is_multilingual", True) else {}

    @torch.inference_mode()
    def encoded(self, windows: Sequence[Window]) -> Tensor:
        """(windows, states, width)"""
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
        token = self._tokenizer.convert_tokens_to_ids
        text = self._tokenizer(f" {prompt.strip()}", add_special_tokens=False, split_special_tokens=True).input_ids
        task = [self._languages[language], token("<|transcribe|>")] if self._languages else []
        previous = [token("<|startofprev|>"), *text] if prompt.strip() else []
        return [*previous, self._config.decoder_start_token_id, *task, token("<|notimestamps|>")]

    def _generate(self, states: Tensor, opening: list[int]) -> list[list[int]]:
        """Greedily. Whisper's own `generate` would cut the windows anew, and could not take the states."""
        end, size = self._tokenizer.eos_token_id, self._model.config
        made = GenerationMixin.generate(
            self._model,
            encoder_outputs=BaseModelOutput(states),
            decoder_input_ids=torch.tensor([opening] * len(states), device=self.device),
            decoder_start_token_id=opening[0],
            max_length=size.max_target_positions,
            do_sample=False,
            num_beams=1,
            # Every token after the end's is a mark or a time.
            suppress_tokens=[*(self._config.suppress_tokens or ()), *range(end + 1, size.vocab_size)],
        )
        return [row[: row.index(end)] if end in row else row for row in made[:, len(opening) :].tolist()]

    def _heads(self) -> list[tuple[int, int]]:
        """Those that follow the sound in time; or if the model names none of its own, all in its later blocks."""
        blocks, heads = self._model.config.decoder_layers, self._model.config.decoder_attention_heads
        later = [(block, head) for block in range(blocks // 2, blocks) for head in range(heads)]
        named = list(getattr(self._config, "alignment_heads", None) or ())
        # A distilled model may still name its teacher's. Then even those that it has mean nothing.
        return named if named and all(block < blocks and head < heads for block, head in named) else later

    def _attention(self, states: Tensor, opening: list[int], tokens: list[int], seconds: float) -> np.ndarray:
        """(tokens, states): where in the window each token was heard."""
        decoder, heads, seen = self._model.get_decoder(), self._heads(), dict[Any, Tensor]()
        with ExitStack() as hooks:
            for block in {block for block, _ in heads}:
                for part in (decoder.layers[block].encoder_attn.q_proj, decoder.layers[block].encoder_attn.k_proj):
                    hooks.enter_context(part.register_forward_hook(lambda part, _, out: seen.update({part: out[0]})))
            ids = torch.tensor([[*opening, *tokens[:-1]]], device=self.device)
            decoder(input_ids=ids, encoder_hidden_states=states[None], use_cache=False)

        def of(block: int, head: int) -> Tensor:
            own = decoder.layers[block].encoder_attn
            width = slice(head * own.head_dim, (head + 1) * own.head_dim)
            queries = seen[own.q_proj][len(opening) - 1 :, width]
            keys = seen[own.k_proj][: max(round(seconds * STATES_A_SECOND), 1), width]
            return (queries.float() @ keys.float().T / own.head_dim**0.5).softmax(1)

        return torch.stack([of(*head) for head in heads]).mean(0).cpu().numpy()

    def _text(self, tokens: Sequence[int]) -> str:
        return str(self._tokenizer.decode(tokens, clean_up_tokenization_spaces=False))

    def _phrases(self, window: Window, states: Tensor, opening: list[int], tokens: list[int]) -> Iterator[str]:
        cuts = [0] * len(window.pauses)
        if tokens and window.pauses:
            running = self._attention(states, opening, tokens, len(window.sound) / RATE).cumsum(1)
            firsts = (self._text(tokens[n : n + 4])[:1] for n in range(len(tokens)))
            starts = [n for n, c in enumerate(firsts) if c.isspace() or (c.isalpha() and c >= FIRST_WITHOUT_SPACES)]
            moments = (min(round(moment * STATES_A_SECOND), running.shape[1] - 1) for moment in window.pauses)
            cuts = sorted(boundary(running[:, moment], [0, *starts, len(tokens)]) for moment in moments)
        return (self._text(tokens[first:last]) for first, last in pairwise([0, *cuts, len(tokens)]))

    @torch.inference_mode()
    def words(self, windows: Sequence[Window], states: Tensor, language: str, prompt: str) -> list[Words]:
        """A window on which it loops or repeats the prompt is done again without the prompt."""
        opening, found = self._opening(language, prompt), []
        with devices.attention_for_any_length():
            for window, own, tokens in zip(windows, states, self._generate(states, opening), strict=True):
                kept = without_loops(tokens)
                is_endless = kept != tokens or len(opening) + len(tokens) >= self._model.config.max_target_positions
                if prompt and (is_endless or not tokens or echoes(self._text(tokens), prompt)):
                    (again,) = self.words([window], own[None], language, "")
                    found.append(Words(again.phrases, again.doubts or ["unprompted"]))
                else:
                    found.append(Words(list(self._phrases(window, own, opening, kept)), ["loop"] * is_endless))
        return found
