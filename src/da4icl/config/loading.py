"""From config.yaml and its overrides to settings. The file is read more strictly than YAML asks: no key twice."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import IO, Any

import yaml
from pydantic import ValidationError

from da4icl.config.method_entries import read_methods, unsuited
from da4icl.config.study import Settings, are_the_papers
from da4icl.errors import StudyError, suggest
from da4icl.measures.word_lists import Vocabulary
from da4icl.methods.base import Method
from da4icl.methods.blend import Blend
from da4icl.settings.defaults import COVARIATES, FEW_WORDS, LENGTH, TIMING, Anchoring, Deciding
from da4icl.settings.study import ANY_TASK, USUAL, Columns, CorpusSettings, Reading
from da4icl.settings.types import complaints
from da4icl.target import Target

CONFIG = Path("config.yaml")
DEFAULT_METHODS = ["da4icl", "icl-dcr", "icl-semantic", "icl-zero"]
# The prompt of lora-gen, in a study whose own prompt names no picture.
WRITING_ANY_TEXT = {
    "system": "You take part in a study of language.",
    "instruction": "Write a text of this kind: {label}.",
}
MOST_VALUES = 100_000
FOUND = "# found by init"  # marks a guess, which a later key of the same name replaces
# Their values are matched with what files say, so they stay as typed. YAML would read 01 as 1, and no as false.
TEXT_KEYS = ("name", "aliases", "ignore_labels", "speaker", "gem")


# Reading YAML


def _as_typed(node: yaml.Node) -> yaml.Node:
    """A scalar, or each one in a list, as text. A null stays one."""
    if isinstance(node, yaml.SequenceNode):
        return yaml.SequenceNode(node.tag, list(map(_as_typed, node.value)), node.start_mark, node.end_mark)
    if isinstance(node, yaml.ScalarNode) and node.tag.endswith((":int", ":float", ":bool", ":timestamp")):
        return yaml.ScalarNode("tag:yaml.org,2002:str", node.value, node.start_mark, node.end_mark)
    return node


def _children(node: yaml.Node) -> Iterator[yaml.Node]:
    if isinstance(node, yaml.SequenceNode):
        yield from node.value
    elif isinstance(node, yaml.MappingNode):
        for key, value in node.value:
            yield key
            yield value


def _count_values(node: yaml.Node, most: int) -> int:
    """The values in a node with every alias written out. Counting stops once it is past `most`."""
    total = 1
    for child in _children(node):
        total += _count_values(child, most - total)
        if total > most:
            break
    return total


class _NoRepeats(yaml.SafeLoader):
    """YAML lets the later of two equal keys win in silence. Two mappings of one name, such as `prompt`, are joined."""

    def __init__(self, stream: IO[bytes]) -> None:
        self._guessed_lines = {number for number, line in enumerate(stream) if FOUND.encode() in line}
        stream.seek(0)
        super().__init__(stream)

    def construct_document(self, node: yaml.Node) -> Any:
        if _count_values(node, MOST_VALUES) > MOST_VALUES:
            raise ValueError(f"its aliases come to over {MOST_VALUES:,} values")
        return super().construct_document(node)

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        pairs: dict[str, tuple[yaml.Node, yaml.Node]] = {}
        for key, value in node.value:
            name = str(key.value)
            if name in pairs:
                earlier_key, earlier_value = pairs[name]
                if isinstance(earlier_value, yaml.MappingNode) and isinstance(value, yaml.MappingNode):
                    value = yaml.MappingNode(value.tag, earlier_value.value + value.value)
                elif earlier_key.start_mark.line not in self._guessed_lines:
                    raise yaml.MarkedYAMLError(problem=f"the key '{name}' appears twice", problem_mark=key.start_mark)
            pairs[name] = key, _as_typed(value) if name in TEXT_KEYS else value
        return super().construct_mapping(yaml.MappingNode(node.tag, list(pairs.values())), deep)


def read_yaml(path: Path) -> dict[str, Any]:
    """The mapping in a file of settings, which may be empty."""
    try:
        with path.open("rb") as file:
            config = yaml.load(file, _NoRepeats) or {}
    except yaml.YAMLError as error:
        raise StudyError(f"{path} is not valid YAML in UTF-8: {error}") from None
    except RecursionError:
        raise StudyError(f"{path} is nested too deeply, or an alias holds itself. Correct its brackets.") from None
    except ValueError as error:
        cause = str(error).partition(":")[0][:80]
        raise StudyError(f"{path} has a value that cannot be read: {cause}. Correct it.") from None
    if not isinstance(config, dict):
        raise StudyError(f"{path} should hold `key: value` lines.")
    return config


# From a mapping to settings


def _unknown_names(settings: Settings, methods: Sequence[Method]) -> Iterator[str]:
    """A line for each bad name in `reference` and `comparisons`."""
    names = [method.name for method in methods]
    if settings.reference not in (None, *names):
        yield f"reference: no method is named '{settings.reference}'. {suggest(settings.reference, names)}"
    names += [COVARIATES, LENGTH, FEW_WORDS, TIMING, settings.prediction_target.baseline, *settings.cutoffs]
    earlier_pairs = []
    for number, pair in enumerate(settings.comparisons):
        for name in pair:
            if name not in names:
                yield f"comparisons[{number}]: no method is named '{name}'. {suggest(name, names)}"
        if pair[0] == pair[1] or set(pair) in earlier_pairs:
            yield f"comparisons[{number}]: it repeats a name, or an earlier pair. Remove it."
        earlier_pairs.append(set(pair))


def _is_calibrated(method: Deciding, target: Target) -> bool:
    """A blend always is: its scores have a mean of 0, which with uneven classes lies inside the larger one."""
    is_wanted = method.calibrate or method.min_sensitivity is not None or isinstance(method, Blend)
    return target.can_be_calibrated and is_wanted


def _with_suitable_prompt(settings: Settings) -> Settings:
    """The default system text is about the paper's task, so other classes get one that names no task."""
    if "system" in settings.prompt.model_fields_set or are_the_papers([label.spellings for label in settings.labels]):
        return settings
    return settings.model_copy(update={"prompt": settings.prompt.model_copy(update={"system": ANY_TASK})})


def _methods(entries: Any, settings: Settings) -> tuple[list[Method], list[str]]:
    """The methods that the config's entries stand for, and a line for each problem."""
    defaults = {key: getattr(settings, key) for key in (*Anchoring.model_fields, *Vocabulary.model_fields)}
    defaults["covariates"] = settings.covariate_names or tuple(map(settings.meaning_of, settings.covariates))
    support = _completed(settings.corpus_named(settings.support), settings)
    if settings.prompt.system == ANY_TASK or not support.is_speech:
        defaults |= WRITING_ANY_TEXT
    methods, problems = read_methods(entries, defaults, settings.model, settings.meaning_of, settings.model_fields_set)
    target = settings.prediction_target
    methods = [method.model_copy(update={"calibrate": _is_calibrated(method, target)}) for method in methods]
    return methods, problems or [*_unknown_names(settings, methods), *unsuited(methods, settings)]


def _completed_columns(columns: Columns, settings: Settings) -> Columns:
    """The columns, with a key for each covariate and comparator, and for the target."""
    measured = dict.fromkeys(settings.measured_columns)
    headers = {key: header for key, header in columns if header}
    # A corpus may spell a key otherwise than the study does.
    as_the_study_spells = {settings.meaning_of(key): header for key, header in headers.items() if key not in USUAL}
    return Columns.model_validate(measured | as_the_study_spells | headers)


def _completed(corpus: CorpusSettings, settings: Settings) -> CorpusSettings:
    """The corpus, with the study's reading settings where it has none of its own."""
    reading = {}
    for key in Reading.model_fields:
        reading[key] = getattr(corpus if key in corpus.model_fields_set else settings, key)
    if settings.audio and corpus.audio:  # a corpus that names its channel keeps the study's language
        reading["audio"] = settings.audio.model_copy(update=corpus.audio.model_dump(exclude_unset=True))
    reading["columns"] = _completed_columns(reading["columns"], settings)
    return corpus.model_copy(update=reading)


def parse_settings(config: Mapping[str, Any], source: str = str(CONFIG)) -> Settings:
    """Checks a config and fills in its defaults. An error names `source`, and every bad value."""
    try:
        settings = Settings.model_validate({key: value for key, value in config.items() if key != "methods"})
    except ValidationError as error:
        problems = list(complaints(error))
    else:
        settings = _with_suitable_prompt(settings)
        methods, problems = _methods(config.get("methods", DEFAULT_METHODS), settings)
    if problems:
        raise StudyError("\n  ".join([f"Bad settings in {source}:", *problems]))
    corpora = tuple(_completed(corpus, settings) for corpus in settings.corpora)
    calibrate = _is_calibrated(settings, settings.prediction_target)
    return settings.model_copy(update={"methods": tuple(methods), "corpora": corpora, "calibrate": calibrate})


def _merged(base: Mapping[str, Any], overrides: Mapping[str, Any]) -> dict[str, Any]:
    merged = dict(base)
    for key, value in overrides.items():
        if isinstance(value, dict) and isinstance(base.get(key), dict):
            merged[key] = _merged(base[key], value)
        else:
            merged[key] = value
    return merged


def load_settings(overrides: Mapping[str, Any] | None = None) -> Settings:
    """The current folder's config, under the overrides: mappings merge, and lists replace."""
    if not CONFIG.exists() and not overrides:
        raise StudyError(f"There is no {CONFIG} in {Path.cwd()}. Go to a study, or make one with `da4icl init DIR`.")
    config = read_yaml(CONFIG) if CONFIG.exists() else {}
    source = f"{CONFIG} or its overrides" if overrides else str(CONFIG)
    return parse_settings(_merged(config, overrides or {}), source)
