"""From config.yaml and its overrides to settings."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import IO, Any

import yaml
from pydantic import ValidationError

from da4icl.config.method_entries import read_methods, unsuited
from da4icl.config.study import Settings
from da4icl.errors import StudyError, suggest
from da4icl.methods.base import Method
from da4icl.settings.columns import USUAL, Columns
from da4icl.settings.defaults import COVARIATES, LENGTH, Anchoring
from da4icl.settings.study import CorpusSettings, Reading
from da4icl.settings.types import complaints

CONFIG = Path("config.yaml")
MOST_VALUES = 100_000
FOUND = "# found by init"  # marks a guess, which a later key of the same name replaces
DEFAULT_METHODS = ["da4icl", "icl-dcr", "icl-semantic", "icl-zero"]


def _unknown_names(settings: Settings, methods: Sequence[Method]) -> Iterator[str]:
    names = [method.name for method in methods]
    if settings.reference not in (None, *names):
        yield f"reference: no method is named '{settings.reference}'. {suggest(settings.reference, names)}"
    names += [COVARIATES, LENGTH, settings.prediction_target.baseline]
    for number, pair in enumerate(settings.comparisons):
        for name in (name for name in pair if name not in names):
            yield f"comparisons[{number}]: no method is named '{name}'. {suggest(name, names)}"
        if pair[0] == pair[1] or set(pair) in map(set, settings.comparisons[:number]):
            yield f"comparisons[{number}]: it repeats a name, or an earlier pair. Remove it."


def _methods(entries: Any, settings: Settings) -> tuple[list[Method], list[str]]:
    defaults = {key: getattr(settings, key) for key in Anchoring.model_fields}
    defaults["covariates"] = settings.covariate_names
    methods, problems = read_methods(entries, defaults, settings.model, settings.meaning_of)
    if not settings.prediction_target.can_be_calibrated:
        methods = [method.model_copy(update={"calibrate": False}) for method in methods]
    return methods, problems or [*_unknown_names(settings, methods), *unsuited(methods, settings)]


def _completed(corpus: CorpusSettings, settings: Settings) -> CorpusSettings:
    """With the study's reading settings where it has none, and a column for each covariate and for the target."""
    own = {key: getattr(corpus if key in corpus.model_fields_set else settings, key) for key in Reading.model_fields}
    if settings.audio and corpus.audio:  # a corpus that names its channel keeps the study's language
        own["audio"] = settings.audio.model_copy(update=corpus.audio.model_dump(exclude_unset=True))
    further = dict.fromkeys(filter(None, [*settings.covariate_names, settings.quantity]))
    headers = {key: header for key, header in own["columns"] if header}
    # A corpus may spell a key otherwise than the study does.
    named = {settings.meaning_of(key): header for key, header in headers.items() if key not in USUAL} | headers
    return corpus.model_copy(update=own | {"columns": Columns.model_validate(further | named)})


def parse_settings(config: Mapping[str, Any], source: str = str(CONFIG)) -> Settings:
    try:
        settings = Settings.model_validate({key: value for key, value in config.items() if key != "methods"})
    except ValidationError as error:
        problems = list(complaints(error))
    else:
        methods, problems = _methods(config.get("methods", DEFAULT_METHODS), settings)
    if problems:
        raise StudyError("\n  ".join([f"Bad settings in {source}:", *problems]))
    corpora = tuple(_completed(corpus, settings) for corpus in settings.corpora)
    calibrate = settings.calibrate and settings.prediction_target.can_be_calibrated
    return settings.model_copy(update={"methods": tuple(methods), "corpora": corpora, "calibrate": calibrate})


def _count(node: yaml.Node, most: int) -> int:
    """Its values with every alias written out, as far as the limit."""
    total, inner = 1, [] if isinstance(node, yaml.ScalarNode) else node.value
    for child in (each for item in inner for each in (item if isinstance(item, tuple) else [item])):
        if (total := total + _count(child, most - total)) > most:
            break
    return total


class _NoRepeats(yaml.SafeLoader):
    """YAML lets the later of two equal keys win in silence. Two blocks of one name, such as `prompt`, are joined."""

    def __init__(self, stream: IO[bytes]) -> None:
        self._found = {number for number, line in enumerate(stream) if FOUND.encode() in line}
        stream.seek(0)
        super().__init__(stream)

    def construct_document(self, node: yaml.Node) -> Any:
        if _count(node, MOST_VALUES) > MOST_VALUES:
            raise ValueError(f"its aliases come to over {MOST_VALUES:,} values")
        return super().construct_document(node)

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        pairs: dict[str, tuple[yaml.Node, yaml.Node]] = {}
        for key, value in node.value:
            if (name := str(key.value)) in pairs:
                if all(isinstance(each, yaml.MappingNode) for each in (pairs[name][1], value)):
                    value = yaml.MappingNode(value.tag, pairs[name][1].value + value.value)
                elif pairs[name][0].start_mark.line not in self._found:
                    raise yaml.MarkedYAMLError(problem=f"the key '{name}' stands twice", problem_mark=key.start_mark)
            pairs[name] = key, value
        return super().construct_mapping(yaml.MappingNode(node.tag, list(pairs.values())), deep)


def read_yaml(path: Path) -> dict[str, Any]:
    try:
        with path.open("rb") as file:
            config = yaml.load(file, _NoRepeats) or {}
    except yaml.YAMLError as error:
        raise StudyError(f"{path} is not valid YAML in UTF-8: {error}") from None
    except RecursionError:
        raise StudyError(f"{path} is nested too deeply, or an alias holds itself. Mend its brackets.") from None
    except ValueError as error:
        raise StudyError(
            f"{path} has a value that cannot be read: {str(error).partition(':')[0][:80]}. Mend it."
        ) from None
    if not isinstance(config, dict):
        raise StudyError(f"{path} should hold `key: value` lines.")
    return config


def _merged(base: Mapping[str, Any], over: Mapping[str, Any]) -> dict[str, Any]:
    nested = {k: _merged(base[k], v) for k, v in over.items() if isinstance(v, dict) and isinstance(base.get(k), dict)}
    return {**base, **over, **nested}


def load_settings(overrides: Mapping[str, Any] | None = None) -> Settings:
    """The current folder's config, under the overrides: mappings merge, and lists replace."""
    if not CONFIG.exists() and not overrides:
        raise StudyError(f"There is no {CONFIG} in {Path.cwd()}. Go to a study, or make one with `da4icl init DIR`.")
    config = read_yaml(CONFIG) if CONFIG.exists() else {}
    return parse_settings(_merged(config, overrides or {}), f"{CONFIG} or its overrides" if overrides else str(CONFIG))
