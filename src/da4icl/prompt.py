"""Prompts in the form of the paper's Table 4, as token ids with the anchors' positions.

A prompt is tokenised in pieces that end at the arrows. So an anchor's position is known by counting, no token spans an
arrow, and a demo has the same tokens in every prompt. Only the chat template's own text may hold control tokens.
"""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache, partial
from itertools import accumulate
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from tokenizers import Tokenizer

from da4icl.errors import StudyError, some
from da4icl.retrieval import Transcript
from da4icl.settings import PromptSettings, fill
from da4icl.settings.study import OF_TWO

LOW_MASS = 0.5  # a median probability of the labels below this is worth a warning


def low_mass_warning(whose: str, templates: PromptSettings) -> str:
    """The warning that the model would rather write no label. `whose` names the prompts for which that holds."""
    warning = f"The median label mass is below {LOW_MASS}, so the model would rather write neither label, for {whose}."
    if templates.answer_turn == "user" and templates.chat_template == "auto":
        warning += " An instruction-tuned model may want to end the user's turn: remove `answer_turn: user`."
    return warning


@dataclass(frozen=True)
class ModelInfo:
    """What is known of a model without its weights."""

    layers: int
    width: int
    cache_width: int  # numbers that a layer caches for each token
    context: int | None
    parameters: int
    opening: list[int]  # the BOS, or the chat template up to the system text
    system_indent: str  # spaces at the end of the template's text, which belong to the next word's token
    middle: list[int]  # from the system text to the open user turn
    user_indent: str
    end_tokens: list[int]
    turn: list[int] = field(default_factory=list)  # from the user's text to the answer, if that is the assistant's
    answer_indent: str = ""
    linear_parameters: int = 0  # of the decoder layers
    expert_parameters: int = 0
    stored_bits: int | None = None  # of a checkpoint that comes quantised
    suits_flash: bool = True  # no layer falls back from the flash kernel to the masked one
    dense_heads: int = 0  # of a layer that holds a score for each query and key


@dataclass(frozen=True, eq=False)
class Prompt:
    """A prompt's token ids, and the positions at which its demos are anchored."""

    tokens: NDArray[np.int32]  # ends on the last arrow
    anchors: tuple[int, ...]  # for each demo, the last token of its arrow


class Parting(NamedTuple):
    """A place where the tokens of some label texts differ."""

    fed: tuple[int, ...]  # what they share, from the arrow on
    tokens: tuple[int, ...]  # the different ones that follow
    classes: tuple[tuple[int, ...], ...]  # for each of those, the numbers of the labels that go on with it


def _shared_start(sequences: Iterable[tuple[int, ...]]) -> tuple[int, ...]:
    """The tokens with which all these sequences begin."""
    shared = []
    for first, *others in zip(*sequences, strict=False):
        if any(token != first for token in others):
            break
        shared.append(first)
    return tuple(shared)


def _partings(answers: Mapping[int, tuple[int, ...]]) -> Iterator[Parting]:
    """Every place where some of these answers part, the earliest first. Their keys are the numbers of their labels."""
    fed = _shared_start(answers.values())
    if len(fed) == min(map(len, answers.values())):
        raise StudyError("The model's tokenizer cannot tell two label texts apart. Change labels[].text.")
    labels_by_token: dict[int, list[int]] = {}
    for number, tokens in answers.items():
        labels_by_token.setdefault(tokens[len(fed)], []).append(number)
    yield Parting(fed, tuple(labels_by_token), tuple(map(tuple, labels_by_token.values())))
    for numbers in labels_by_token.values():
        if len(numbers) > 1:
            yield from _partings({number: answers[number] for number in numbers})


def placeholders(texts: Sequence[str]) -> dict[str, str]:
    """What a template's names for the labels stand for."""
    of_two = dict(zip(OF_TWO, texts, strict=True)) if len(texts) == 2 else {}
    return of_two | {"labels": f"{', '.join(texts[:-1])} or {texts[-1]}"}


def _turns(query: str) -> tuple[str, str]:
    """The user's part of the query template, up to the first space after the text, and the assistant's."""
    end = next(re.finditer(r"\{text\}(\S*(?=\s))?", query)).end()
    return query[:end], query[end:].lstrip()


class Prompter:
    """Builds the prompts of one model, from a study's templates and labels."""

    def __init__(
        self,
        info: ModelInfo,
        tokenizer: Tokenizer,
        templates: PromptSettings,
        labels: dict[str, str],
        max_transcript_tokens: int | None = None,
    ) -> None:
        """`labels` gives each label's text by its name, the positive class first."""
        self.info = info
        self.labels = labels
        self.limit = max_transcript_tokens
        self.answers_in_own_turn = templates.answer_turn == "assistant"
        self._tokenizer = tokenizer
        tokenizer.encode_special_tokens = True  # a text that spells a control token gets ordinary ones
        self.encode = cache(self._encode)
        self.cut = cache(self._cut)
        # A study builds a million prompts from a few thousand pieces.
        self._to_arrow = cache(self._encode_to_arrow)
        self._as_array = cache(partial(np.array, dtype=np.int32))

        templates = templates.for_classes(len(labels))
        self._names = placeholders(list(labels.values()))
        before_label, after_label = templates.demo.split("{label}")
        self._demo = before_label.rstrip()
        self._query = templates.query.rstrip()
        self._asking, self._answering = _turns(self._query)
        self.head = self.head_for(fill(templates.system.strip(), **self._names))

        gap = before_label[len(self._demo) :]  # after the arrow; it belongs to the label's first token
        ending = fill(after_label.rstrip(), **self._names) + "\n"
        self.label_tokens = {name: self.encode(gap + text) for name, text in labels.items()}
        self._answers = {name: self.encode(gap + text + ending) for name, text in labels.items()}

        self.partings = list(_partings(dict(enumerate(self._answers.values()))))
        self.shared = self.partings[0].fed  # fed before the margin is read
        self.deciding = tuple(tokens[len(self.shared)] for tokens in self._answers.values())  # each label's next token
        self.answer_room = max(map(len, self._answers.values())) + 3  # tokens that a sampled answer may take

    def class_scores(self, logits: Sequence[Sequence[float]]) -> list[float]:
        """Each label's score, from each parting's logits. Labels that share a token divide its probability later."""
        scores = [0.0] * len(self.labels)
        for number, (parting, parting_logits) in enumerate(zip(self.partings, logits, strict=True)):
            token_scores = np.array(parting_logits, float)
            if number > 0:
                token_scores -= np.logaddexp.reduce(token_scores)
            for label_numbers, token_score in zip(parting.classes, token_scores, strict=True):
                for label_number in label_numbers:
                    scores[label_number] += float(token_score)
        return scores

    def _encode(self, text: str) -> tuple[int, ...]:
        return tuple(self._tokenizer.encode(text).ids)

    def _cut(self, text: str) -> str:
        """A text without the tokens beyond `max_transcript_tokens`."""
        if self.limit is None or self.length(text) <= self.limit:
            return text
        end, _ = self._tokenizer.encode(text).offsets[self.limit]  # where the first token too many starts
        return text[:end].rstrip()

    def decode(self, tokens: Sequence[int]) -> str:
        """The text of some tokens, control tokens included."""
        return str(self._tokenizer.decode(list(tokens), skip_special_tokens=False))

    def length(self, text: str) -> int:
        """The paper's ℓ(d), before any cut."""
        return len(self.encode(text))

    def by_length(self, transcripts: Iterable[Transcript]) -> list[Transcript]:
        """The transcripts in order of their tokens, the shortest first."""
        return sorted(transcripts, key=lambda transcript: self.length(transcript.text))

    def head_for(self, system: str) -> tuple[int, ...]:
        """The tokens that come before the first demo, with this system text."""
        return (*self.info.opening, *self.encode(self.info.system_indent + system), *self.info.middle)

    def _encode_to_arrow(self, template: str, text: str, first: bool) -> tuple[int, ...]:
        """The tokens of a transcript in a template that ends on its arrow. The first follows the chat template."""
        indent = self.info.user_indent if first else ""
        return self.encode(indent + fill(template, text=self.cut(text), **self._names))

    def _last_piece(self, text: str, as_demo: bool, first: bool) -> tuple[int, ...]:
        """The tokens of the transcript whose label the model is to give."""
        if as_demo:
            return self._to_arrow(self._demo, text, first)
        if not (self.answers_in_own_turn and self.info.turn):
            return self._to_arrow(self._query, text, first)
        answering = self.encode(self.info.answer_indent + fill(self._answering, **self._names))
        return (*self._to_arrow(self._asking, text, first), *self.info.turn, *answering)

    def _pieces(self, demos: Sequence[Transcript], last: Transcript, as_demo: bool) -> list[tuple[int, ...]]:
        """The head; each demo up to its arrow, and then its answer; and the last transcript."""
        pieces = [self.head]
        for number, demo in enumerate(demos):
            pieces.append(self._to_arrow(self._demo, demo.text, first=number == 0))
            pieces.append(self._answers[str(demo.label)])
        pieces.append(self._last_piece(last.text, as_demo, first=not demos))
        return pieces

    def size(self, demos: Sequence[Transcript], last: Transcript, as_demo: bool = False) -> int:
        """The number of tokens in the prompt that `build` would give."""
        return sum(map(len, self._pieces(demos, last, as_demo)))

    def room_after(self, generate: bool) -> int:
        """The most tokens that follow a prompt: a sampled answer, or what label texts share before they part."""
        return self.answer_room if generate else max(len(parting.fed) for parting in self.partings)

    def demo_size(self, demo: Transcript, first: bool = False) -> int:
        """The tokens of a demo with its label. The first of a prompt follows the chat template, and may differ."""
        return len(self._to_arrow(self._demo, demo.text, first)) + len(self._answers[str(demo.label)])

    def too_long(
        self, demos: Sequence[Transcript], last: Transcript, as_demo: bool = False, generate: bool = False
    ) -> str | None:
        """Says what is wrong if this prompt, with its answer, is longer than the model's context."""
        size = self.size(demos, last, as_demo) + self.room_after(generate)
        if self.info.context is None or size <= self.info.context:
            return None
        longest = sorted([*demos, last], key=lambda transcript: -self.length(transcript.text))
        names = [
            f"{transcript.corpus}/{transcript.id} ({self.length(transcript.text):,} tokens)" for transcript in longest
        ]
        return (
            f"The prompt for {last.corpus}/{last.id} takes {size:,} tokens and the model's context holds "
            f"{self.info.context:,}. Its longest transcripts: {some(names, most=3)}. "
            "Set or lower max_transcript_tokens, or use a model with a longer context."
        )

    def build(self, demos: Sequence[Transcript], last: Transcript, as_demo: bool = False) -> Prompt:
        """Eq. 13; or with `as_demo` Eq. 5, where the last transcript stands in the demo template without its label."""
        if problem := self.too_long(demos, last, as_demo):
            raise StudyError(problem)
        pieces = self._pieces(demos, last, as_demo)
        ends = list(accumulate(map(len, pieces)))
        tokens = np.concatenate(list(map(self._as_array, pieces)))
        arrow_ends = ends[1:-1:2]  # between the head and the last transcript, every other piece is an answer
        return Prompt(tokens, tuple(end - 1 for end in arrow_ends))
