"""What a job observed, as its record has it."""

from typing import Any, TypedDict

from da4icl.checks.sizes import Sizes

MethodFacts = dict[str, Any]  # what a method tells of one task, in words of its own: `Scored.facts`


class Tuning(TypedDict):
    """What `tune` found for one method and task, as its file of choices has it."""

    chosen: dict[str, Any]  # settings
    held_out: dict[str, float]  # by metric, how those did
    curve: list[dict[str, Any]]  # each candidate's settings and metrics


class Facts(TypedDict, total=False):
    """The facts of any stage. Each has only some: `preprocess` and `validate` have the findings."""

    findings: list[dict[str, Any]]

    # Every job
    seconds: float
    peak_ram: int
    peak_gpu: int
    versions: list[tuple[str, str]]  # of each package that made its numbers, perhaps in an earlier run

    # A job that takes something from a model or from the memo
    devices: list[str]
    tokens: int  # those that went through the model
    tokens_cold: dict[str, int]  # by account, those that its passes would take with no memo and no shared prefix

    # preprocess
    corpus: str
    checksums: dict[str, str]  # by path
    recordings: dict[str, str]  # by id, the checksum of its file
    excluded: dict[str, int]  # by the reason, how many transcripts were left out

    # Other stages
    sizes: Sizes  # listen and validate
    transcribed: int  # transcribe: the recordings that the memo did not have
    adopted: int  # migrate: the artifacts that were whole
    method: str  # train: the key of the method that it fitted
    methods: dict[str, dict[str, MethodFacts]]  # score and combine: by method and by the name of the fold
    noise: float  # noise: the most that a margin moved
    prompts: int  # and on how many prompts
