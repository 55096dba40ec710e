"""The contents of `run.json`: all that it takes to tell what a run was, and to find its artifacts again."""

from collections.abc import Mapping, Sequence
from typing import Any, NotRequired, TypedDict

ALL_TABLES = "tables/all.zip"  # in results/: every table of the report, as CSV


class ModelRecord(TypedDict):
    """A language model that ran."""

    name: str
    is_folder: bool
    revision: str
    dtype: str
    quantize: str
    precision: str  # the two before, in words
    parameters: int
    blocks: int
    margin_noise: float | None  # in half precision, how far rounding moved a margin
    methods: list[str]  # the names of those that ran on it


class RunRecord(TypedDict):
    """A run. In format 1 it lacks `quantize`, `recognisers` and `parts`. Before 0.3, models lack `is_folder`."""

    format_version: int
    config: dict[str, Any]  # the settings, with every default written out
    # Of the study's own language model, if it has one
    model: str | None
    revision: str | None
    dtype: str | None
    quantize: str | None
    device: str | None
    margin_noise: float | None
    # Of all models
    models: list[ModelRecord]
    encoders: dict[str, dict[str, Any]]  # by name, the fields of a `LockedModel`
    recognisers: dict[str, dict[str, Any]]  # likewise, by corpus
    versions: dict[str, str | None]  # by package
    input_checksums: dict[str, str]  # by path
    parts: Mapping[str, Sequence[Mapping[str, Any]]]  # by method, the `setup` and the `artifacts` of each part
    own_methods: NotRequired[Sequence[Mapping[str, Any]]]  # a record of each whose class is a user's
    # The report adds these as it writes the file
    note: NotRequired[str | None]  # what every output must say
    findings: NotRequired[dict[str, list[str]]]
    limitations: NotRequired[list[str]]  # those of the report, for a model card
