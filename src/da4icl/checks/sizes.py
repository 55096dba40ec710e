"""What validation measures of a study, for the estimates of its tokens, time and memory."""

from typing import NotRequired, TypedDict


class CardSizes(TypedDict):
    """The fields of a `ModelCard` that estimates read."""

    blocks: int
    width: int
    cache_width: int
    context: int | None
    parameters: int
    linear_parameters: int
    expert_parameters: int
    stored_bits: int | None
    suits_flash: NotRequired[bool]
    dense_heads: NotRequired[int]


class ModelSizes(TypedDict, total=False):
    """The study in one language model's tokens. It is empty where there is no support transcript."""

    head: int  # what every prompt starts with
    query: float  # what a query adds to that, on average
    demo: float  # and a demo
    longest: int  # a bound on the prompts of all the methods that run on the model
    card: CardSizes


class Sizes(TypedDict, total=False):
    """A study's sizes. `listen` measures the audio, and `validate` all else."""

    corpora: dict[str, int]  # by name, its transcripts
    classes: int
    support: int  # the transcripts that methods can learn from
    queries: int  # those of the other corpora
    models: dict[str, ModelSizes]  # by name
    audio_seconds: dict[str, float]  # by corpus
