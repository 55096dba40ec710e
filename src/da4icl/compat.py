"""Every path that an earlier release offered and that has moved since, so that programs and pickles keep working.

Nothing else in the package knows of these. To move a module or a name, add a line to `MODULES` or `NAMES`.
"""

import sys
from collections.abc import Callable, Sequence
from importlib import import_module
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from operator import attrgetter
from types import ModuleType
from typing import Any

# Each old module that is now another one.
MODULES = {
    "corpus.chat": "corpus.formats.chat",
    "corpus.chat_tier": "corpus.formats.chat_tier",
    "corpus.cleaning": "corpus.formats.cleaning",
    "corpus.corrections": "corpus.audio.corrections",
    "corpus.decoding": "corpus.formats.decoding",
    "corpus.grammar": "corpus.formats.grammar",
    "corpus.loose": "corpus.standalone",
    "corpus.markup": "corpus.formats.markup",
    "corpus.packed": "corpus.tables.workbooks",
    "corpus.plain": "corpus.formats.plain",
    "corpus.recordings": "corpus.audio.recordings",
    "corpus.segments": "corpus.formats.recogniser_output",
    "corpus.sheets": "corpus.tables.registry",
    "corpus.sound": "corpus.audio.sound",
    "corpus.speaker_times": "corpus.audio.speaker_times",
    "corpus.speakers": "corpus.tables.speaker_file",
    "corpus.speech": "corpus.transcription_style",
    "corpus.subtitles": "corpus.formats.subtitles",
    "corpus.turns": "corpus.formats.turns",
    "methods.bert": "methods.finetuned.bert",
    "methods.fitted": "methods.fitting.fitted",
    "methods.index": "methods.prompting.index",
    "methods.lora": "methods.finetuned.lora",
    "methods.spz": "methods.finetuned.spz",
    "methods.trained": "methods.finetuned.base",
    "methods.embedding": "methods.prompting.embedding",
    "methods.vectors": "methods.prompting.vectors",
}

# For each module that is gone or has lost names: where those are now. `old=new` is a name that has changed too.
NAMES = {
    "corpus.audio.corrections": {"corpus.audio.ledger": "LEDGER"},
    "corpus.audio.recordings": {"corpus.audio.transcriptions": "DOUBTS Heard=Transcription with_words note_languages"},
    "corpus.audio.sound": {"corpus.audio.mixing": "Samples samples", "corpus.audio.stated_lengths": "LONGEST_OGG_PAGE"},
    "corpus.audio.speaker_times": {"corpus.audio.segment_files": "GROUPED is_segment_file"},
    "corpus.formats.chat_tier": {"corpus.formats.chat_tier": "MOST_WORDS=MOST_ADDED"},
    "corpus.formats.plain": {"corpus.formats.registry": "read_plain", "corpus.retired": "participant_text"},
    "corpus.formats.turns": {
        "corpus.formats.grammar": "EXAMINER PARTICIPANT",
        "corpus.retired": "PREFIXED prefix participant_turns",
    },
    "corpus.listing": {
        "corpus.audio.segment_files": "SEGMENTS",
        "corpus.contents": "READ input_checksums",
        "corpus.formats.registry": "CHAT PLAIN",
        "corpus.tables.registry": "TABLES",
    },
    "corpus.measurements": {"corpus.tables.further_columns": "read_further", "corpus.tables.notation": "signed_number"},
    "corpus.reader": {"corpus.reader": "finished=finish_record", "corpus.standalone": "read_texts read_new"},
    "corpus.record": {"corpus.formats.media": "MEDIA", "corpus.formats.registry": "clean_id"},
    "corpus.tables": {
        "corpus.tables.reading": "MISSING Row Table NoHeader column_names read_table describe check_agreement",
        "corpus.tables.registry": "WITHOUT_QUOTES",
        "settings.columns": "USUAL column_key",
    },
    "corpus.tables.registry": {"corpus.tables.cells": "HEADER_WITHIN"},
    "corpus.tables.workbooks": {
        "corpus.formats.decoding": "MOST_EXPANSION ALWAYS_BYTES",
        "corpus.tables.parquet": "parquet_rows",
    },
    "evaluation.answers": {"evaluation.retired": "RANGES ERRORS"},
    "evaluation.bands": {"evaluation.subgroups": "BANDS MOST_CATEGORIES FEWEST_PEOPLE MISSING OTHER categories bands"},
    "evaluation.confounds": {"evaluation.confounds": "on=on_covariates"},
    "evaluation.metrics": {
        "evaluation.metrics": "METRICS=USUAL_METRICS",
        "evaluation.retired": "from_counts by_seed",
        "evaluation.weighted": "SIDES Flags Outcomes counts",
    },
    "evaluation.study": {"evaluation.retired": "WHERE", "evaluation.sample": "Rows"},
    "evaluation.tables": {"evaluation.study": "KEYS READINGS study_tables"},
    "forwards": {"compat": "MOVED install forwarding score train"},
    "method_list": {"config.method_entries": "read_methods"},
    "method_settings": {
        "settings.defaults": "MAJORITY INNER_FOLDS PAPER_GAMMA GAMMA_CANDIDATES Gamma Layer Order "
        "Seeds Deciding Prompting Anchoring",
        "settings.model": "ModelSettings",
        "methods.prompting.index": "BUILT_IN_RETRIEVAL DCR_PAIRS Index Retrieval",
        "methods.base": "Method OnModel",
        "methods.abilities": "shown",
        "methods.in_context": "InContext",
        "methods.anchored": "Anchored",
        "methods.ensemble": "Ensemble",
        "methods.task_vector": "TaskVector",
        "methods.delta_knn": "DeltaKnn",
        "methods.probe": "Probe",
        "methods.finetuned.base": "Trained",
        "methods.finetuned.bert": "Bert",
        "methods.finetuned.lora": "Lora LoraGenerative",
        "methods.tfidf": "Tfidf",
        "methods.imported": "Imported",
        "methods.blend": "Blend",
        "methods.registry": "METHODS method_from",
        "config.method_entries": "expand",
    },
    "model_settings": {"settings.model": "ModelSettings"},
    "pipeline.setup": {"pipeline.job_settings": "Setup=JobSettings"},
    "settings": {"config.loading": "CONFIG DEFAULT_METHODS load_settings parse_settings", "config.study": "Settings"},
    "settings.loading": {
        "config.loading": "CONFIG DEFAULT_METHODS load_settings parse_settings",
        "config.yaml_file": "FOUND MOST_VALUES read_yaml",
    },
    "settings.study": {"config.study": "MOST_LABELS Settings"},
    "validation": {"settings.types": "Number Count Positive Name Strict complaints"},
}
# A method's module had the functions `score` and `train`.
NAMES |= {
    f"methods.{module}": {"compat": "score train"}
    for module in (
        *("anchored", "baselines", "delta_knn", "ensemble", "imported", "in_context", "probe", "task_vector", "tfidf"),
        *("finetuned.bert", "finetuned.lora", "finetuned.spz"),
    )
}
MOVED = {f"da4icl.{module}": homes for module, homes in NAMES.items()}  # as `forwards` had it

# The members that `Method` had, and what they are now.
METHOD_MEMBERS = {
    "own_model": attrgetter("needs.own_model"),
    "own_encoder": attrgetter("needs.encoder"),
    "model_key": attrgetter("needs.model_key"),
    "files": attrgetter("needs.files"),
    "chooses_gamma": attrgetter("needs.chooses_gamma"),
    "splits_support": attrgetter("needs.splits_support"),
    "main_index": attrgetter("needs.main_index"),
    "sub_index": attrgetter("needs.sub_index"),
    "depends_on_seed": attrgetter("needs.seeds"),
}


def score(task: Any, method: Any, prepared: Any) -> Any:
    """The `score` of a method's module: the method's own, with any demos that were left for it to choose."""
    if method.needs.main_index and not prepared.main:
        prepared = import_module("da4icl.methods.fitting.steps").prepare(task, method, prepared)
    return method.score(task, prepared)


def train(task: Any, method: Any, folder: Any) -> None:
    """The `train` of a method's module: the method's `fit`."""
    folder.mkdir(parents=True, exist_ok=True)
    method.fit(task, folder)


class _OfClass:
    """A member that a method's class has, as well as the method."""

    def __init__(self, value_of: Any) -> None:
        self._value_of = value_of

    def __get__(self, method: Any, kind: type) -> Any:
        return self._value_of(kind)


def _restore_method_members(method: Any) -> None:
    def derives_from(name: str) -> _OfClass:
        return _OfClass(lambda kind: any(base.__name__ == name for base in kind.__mro__))

    for name, value_of in METHOD_MEMBERS.items():
        setattr(method, name, property(value_of))
    method.module = _OfClass(lambda kind: kind.__module__.rpartition(".")[2])
    method.uses_llm = derives_from("OnModel")
    method.is_trained = derives_from("Trained")


def _homes(module: str) -> dict[str, tuple[str, str]]:
    """For each name that a module has lost: its module and its name today."""
    homes = {}
    for home, names in NAMES[module.removeprefix("da4icl.")].items():
        for name in names.split():
            old, _, new = name.partition("=")
            homes[old] = f"da4icl.{home}", new or old
    return homes


def forwarding(module: str) -> Callable[[str], Any]:
    """The `__getattr__` by which a module gives the names that it has lost. A new home is imported only if asked."""
    homes = _homes(module)

    def moved(name: str) -> Any:
        if name == "__all__":  # for `import *`
            return [*(kept for kept in vars(sys.modules[module]) if not kept.startswith("_")), *homes]
        if name not in homes:
            raise AttributeError(f"module '{module}' has no attribute '{name}'")
        home, new_name = homes[name]
        return getattr(import_module(home), new_name)

    return moved


class _Existing(SourceFileLoader):
    """Loads a module that still has a file, and gives it back what it has lost."""

    def exec_module(self, module: ModuleType) -> None:
        super().exec_module(module)
        if module.__name__ == "da4icl.methods.base":
            _restore_method_members(module.Method)
        else:
            vars(module)["__getattr__"] = forwarding(module.__name__)


class _Gone:
    """Loads a module that has no file any more."""

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        if home := MODULES.get(module.__name__.removeprefix("da4icl.")):
            sys.modules[module.__name__] = import_module(f"da4icl.{home}")
        else:
            vars(module)["__getattr__"] = forwarding(module.__name__)


class _Finder:
    def find_spec(self, name: str, path: Sequence[str] | None = None, target: Any = None) -> ModuleSpec | None:
        package, _, module = name.partition(".")
        if package != "da4icl" or not (module in MODULES or module in NAMES or module == "methods.base"):
            return None
        spec = PathFinder.find_spec(name, path)
        if spec is None or spec.origin is None:
            return ModuleSpec(name, _Gone())  # type: ignore[arg-type]
        spec.loader = _Existing(name, spec.origin)
        return spec


def install() -> None:
    """Makes the old paths importable."""
    if not any(isinstance(finder, _Finder) for finder in sys.meta_path):
        sys.meta_path.insert(0, _Finder())
