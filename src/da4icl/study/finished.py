"""Methods whose jobs have run, and the finished study that `results/` shows."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

from da4icl.config.recorded import recorded_settings
from da4icl.config.study import Purpose, Settings
from da4icl.corpus.files import input_checksum
from da4icl.engine.lock import CACHE, LockedModel
from da4icl.errors import StudyError, suggest
from da4icl.fitting.models import Models, Setup
from da4icl.methods.base import Method
from da4icl.report.run_record import RunRecord
from da4icl.settings.study import Reading
from da4icl.study import earlier_formats
from da4icl.study.artifacts import FORMAT, Artifact
from da4icl.study.inputs import Inputs, ScoredMethod
from da4icl.study.results_folder import last_run
from da4icl.study.run_state import RESULTS
from da4icl.study_folder import in_study
from da4icl.user_code import changed_input

SOURCE = "results/run.json"
DAMAGED_RUN = f"{SOURCE} is damaged. Run the study again, which restores it with no model work."


@dataclass
class FinishedStudy:
    """The run that a study's `results/` shows, in whichever format it was stored. It runs no file of the user's."""

    run: RunRecord
    settings: Settings
    models: Models

    @classmethod
    def open(cls, run: RunRecord | None = None) -> Self:
        run = run or last_run(in_study(RESULTS))
        return cls(run, recorded_settings(run, SOURCE), Models(in_study(CACHE), is_optional=True))

    def method(self, name: str | None = None, purpose: Purpose = "new text") -> Method:
        """The method of this name, or else the study's default for the purpose."""
        methods = {method.name: method for method in self.settings.methods}
        name = name or self.settings.default_method(purpose)
        if name not in methods:
            raise StudyError(f"The last run had no method '{name}'. {suggest(name, methods)}")
        return methods[name]

    def with_own_code(self, method: Method, files: Iterable[str]) -> Method:
        """The method with any class of the user's loaded, once these files are seen to be those that the run used."""
        for file in files:
            if not in_study(file).exists():
                raise StudyError(f"{file} is gone, and {method.name} needs it. Put it back, or choose another method.")
            if input_checksum(file) != self.run["input_checksums"].get(file):
                raise changed_input(file, "the last run")
        settings = recorded_settings(self.run, SOURCE, loaded=method.name)
        return next(loaded for loaded in settings.methods if loaded.name == method.name)

    def scored(self, method: Method) -> ScoredMethod:
        """A method with its artifacts."""
        try:
            if self.run["format_version"] < FORMAT:
                parts = earlier_formats.inputs_of(self.run, self.settings, method, self.models)
            else:
                parts = [self._inputs(**part) for part in self.run["parts"][method.name]]
            placed = [
                replace(inputs, setup=inputs.setup.placed(self.settings, part))
                for part, inputs in zip(method.parts, parts, strict=True)
            ]
        except (LookupError, TypeError, ValueError):
            raise StudyError(DAMAGED_RUN) from None
        return ScoredMethod(method, placed)

    def _inputs(self, setup: Mapping[str, Any], artifacts: Sequence[str]) -> Inputs:
        return Inputs(self.settings, Setup(**setup), [Artifact(Path(path)) for path in artifacts], self.models)

    def artifacts(self) -> set[Artifact]:
        """All the artifacts that `explain`, `predict` and `load` may read."""
        methods = map(self.scored, self.settings.methods)
        return {artifact for method in methods for inputs in method.inputs for artifact in inputs.artifacts}

    def reading(self) -> tuple[Reading, LockedModel | None]:
        """How the support corpus was read, and the recogniser. That corpus may be typed while another is recorded."""
        support = self.settings.corpus_named(self.settings.support)
        recorded = next((corpus for corpus in (support, *self.settings.corpora) if corpus.audio), support)
        reading = support.reading.model_copy(update={"audio": recorded.audio})
        return reading, LockedModel(**self.run["recognisers"][recorded.name]) if recorded.audio else None
