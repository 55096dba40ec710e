"""Careful plain Transformers: hooks, no cache, and logits for the last position only.

With batches, prompts of like length are padded on the right. A causal model then needs no mask, and keeps its fastest
attention.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor
from workload import GAMMA, LABELS, Workload

from da4icl import anchoring, retrieval
from da4icl.engine.devices import attention_for_any_length
from da4icl.engine.layers import decoder_layers, hidden_states_of
from da4icl.retrieval import Transcript

Places = tuple[Tensor, Tensor]  # the rows and the positions of some tokens in a batch


class Batch(NamedTuple):
    """Prompts that go through the model together."""

    numbers: list[int]  # of the prompts
    ids: Tensor  # (prompts, tokens), padded
    last_tokens: Places


class PlainLoop:
    """DA4ICL without the engine: each prompt goes through the model whole."""

    def __init__(self, model: Any, work: Workload, batch_tokens: int) -> None:
        self.model = model
        self.prompter = work.prompter()
        self.layers = decoder_layers(model)
        self.gamma = anchoring.spread_over_layers(GAMMA, len(self.layers))
        self.batch_tokens = batch_tokens
        self.support: dict[str, Transcript] = {}
        self.mu = torch.empty(0)

    def _places(self, rows_and_positions: Sequence[tuple[int, int]]) -> Places:
        rows, positions = torch.tensor(rows_and_positions, device=self.model.device).T
        return rows, positions

    def _batches(self, prompts: Sequence[Sequence[int]]) -> Iterator[Batch]:
        """The prompts in batches, the longest first."""
        lengths = [len(prompt) for prompt in prompts]
        waiting = sorted(range(len(prompts)), key=lambda number: -lengths[number])
        while waiting:
            longest = lengths[waiting[0]]
            size = max(self.batch_tokens // longest, 1)
            numbers, waiting = waiting[:size], waiting[size:]
            ids = np.array([np.pad(prompts[number], (0, longest - lengths[number])) for number in numbers])
            last_tokens = self._places([(row, lengths[number] - 1) for row, number in enumerate(numbers)])
            yield Batch(numbers, torch.tensor(ids, dtype=torch.long, device=self.model.device), last_tokens)

    @torch.inference_mode()
    def _run(self, batch: Batch, at_layer: Callable[[int, Tensor], Any]) -> Tensor:
        """The final states at the last tokens. `at_layer` gets each layer's number and states."""
        final_states = None

        def after_layer(number: int, module: Any, inputs: Any, output: Any) -> None:
            at_layer(number, hidden_states_of(output))

        def before_head(head: Any, inputs: tuple[Tensor]) -> Tensor:
            nonlocal final_states
            final_states = inputs[0][batch.last_tokens]
            return final_states[:, None]

        with ExitStack() as hooks, attention_for_any_length():
            for number, layer in enumerate(self.layers):
                hooks.enter_context(layer.register_forward_hook(partial(after_layer, number)))
            hooks.enter_context(self.model.get_output_embeddings().register_forward_pre_hook(before_head))
            self.model(input_ids=batch.ids, use_cache=False)
        return final_states.float()

    def _phis_and_norms(self, batch: Batch) -> tuple[Tensor, Tensor]:
        """Each prompt's φ, and the norms of its states: (prompts, width) and (prompts, layers, tokens)."""
        norms = []
        phis = self._run(batch, lambda _, h: norms.append(h.float().norm(dim=-1)))
        return phis, torch.stack(norms, 1)

    def _last_states(self, batch: Batch) -> Tensor:
        """h(ℓ) at each prompt's last token: (prompts, layers, width)."""
        states = []
        self._run(batch, lambda _, h: states.append(h[batch.last_tokens].float()))
        return torch.stack(states, 1)

    def embed(self, transcripts: Sequence[Transcript]) -> tuple[list[Transcript], Tensor]:
        """The transcripts with their φ and length, and the mean norm of their states at each layer."""
        prompts = [self.prompter.build([], transcript).tokens for transcript in transcripts]
        embedded = list(transcripts)
        text_norms = []
        for batch in self._batches(prompts):
            phis, batch_norms = self._phis_and_norms(batch)
            for number, phi, norms in zip(batch.numbers, phis.cpu().numpy(), batch_norms, strict=True):
                transcript = transcripts[number]
                embedded[number] = replace(transcript, length=self.prompter.length(transcript.text), embedding=phi)
                text_norms.append(norms[:, len(self.prompter.head) : len(prompts[number])])
        return embedded, torch.cat(text_norms, 1).mean(1)

    def embed_support(self, support: Sequence[Transcript]) -> None:
        """Makes these transcripts the support set, and takes μ from them."""
        embedded, self.mu = self.embed(support)
        self.support = {transcript.id: transcript for transcript in embedded}

    def demos(self, centre: Transcript, order: str) -> list[Transcript]:
        """The demos that DCR chooses for a transcript, in prompt order."""
        others = [transcript for transcript in self.support.values() if transcript is not centre]
        pairs = retrieval.dcr(centre, others, LABELS)
        return [self.support[demo.id] for demo in retrieval.arrange(pairs, order, float)]

    def vectors(self, demos: Sequence[Transcript], order: str) -> dict[str, Tensor]:
        """Each demo's task vector, (layers, width), by its id."""
        prompts = [self.prompter.build(self.demos(demo, order), demo, as_demo=True).tokens for demo in demos]
        vectors = {}
        for batch in self._batches(prompts):
            for number, vector in zip(batch.numbers, self._last_states(batch), strict=True):
                vectors[demos[number].id] = vector
        return vectors

    def _anchor(self, anchors: Places, v: Tensor, layer: int, h: Tensor) -> None:
        h[anchors] = anchoring.project(h[anchors].float(), v[layer], self.mu[layer], self.gamma[layer]).to(h.dtype)

    def margins(self, queries: Sequence[Transcript], order: str, vectors: dict[str, Tensor]) -> dict[str, float]:
        """Each query's margin with its demos anchored, by its id."""
        demos = [self.demos(query, order) for query in queries]
        prompts = list(map(self.prompter.build, demos, queries))
        positive, negative = self.model.get_output_embeddings().weight.detach()[list(self.prompter.deciding)].float()
        margins = {}
        for batch in self._batches([[*prompt.tokens, *self.prompter.shared] for prompt in prompts]):
            anchors = []
            anchor_vectors = []
            for row, number in enumerate(batch.numbers):
                anchors += [(row, position) for position in prompts[number].anchors]
                anchor_vectors += [vectors[demo.id] for demo in demos[number]]
            final_states = self._run(
                batch, partial(self._anchor, self._places(anchors), torch.stack(anchor_vectors, 1))
            )
            for number, margin in zip(batch.numbers, (final_states @ (positive - negative)).tolist(), strict=True):
                margins[queries[number].id] = margin
        return margins
