"""A method of the run that `results/` shows, for the commands that reuse its artifacts."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from da4icl.config.study import Settings
from da4icl.methods.abilities import is_combined
from da4icl.methods.base import Method
from da4icl.methods.fitting.fitted import Fitted
from da4icl.methods.task import Score
from da4icl.pipeline.storage.artifacts import Artifact
from da4icl.pipeline.storage.job_inputs import JobInputs
from da4icl.pipeline.storage.method_files import ScoreFiles
from da4icl.pipeline.storage.outer_folds import Fold, outer_folds
from da4icl.pipeline.storage.schemas import HELD_OUT, SCORE_FILE
from da4icl.report.run_record import RunRecord


class StoredPart(NamedTuple):
    """One part of a method: what its `score` job read, and what that and `tune` wrote."""

    method: Method  # as it was scored
    data: JobInputs
    scores: list[Score]
    held_out: list[Score]

    def fitted(self, fold: Fold | None) -> Fitted:
        """The part as it was fitted with this outer fold held out, or with none."""
        method = self.data.chosen(self.method, fold)
        return Fitted(method, self.data.task(fold), self.data.prepared(self.method, fold), self.held_out)


def _files(artifacts: Sequence[Sequence[str]], name: str) -> ScoreFiles:
    return ScoreFiles([Artifact(*artifact).folder / name for artifact in artifacts])


@dataclass
class Finished:
    """A method, with the record and the settings of the run that scored it."""

    run: RunRecord
    settings: Settings
    method: Method

    @property
    def folds(self) -> list[Fold | None]:
        """The method's tasks: the whole support set, and each fold of the draws that it ran in."""
        return outer_folds(self.settings.folds, self.settings.draws_of(self.method))

    def scores(self) -> dict[Fold | None, list[Score]]:
        """The method's final scores, by the outer fold that was held out."""
        method = self.method
        name = method.name if is_combined(method) else method.key
        files = _files(self.run["scores"][method.name], SCORE_FILE)
        return {fold: files.of(name, fold) for fold in self.folds}

    def parts(self, fold: Fold | None) -> list[StoredPart]:
        """The method's parts, with their scores for one outer fold, or for the other corpora."""
        return [
            StoredPart(
                part.for_scoring(),
                JobInputs.of(Artifact(*origin["score"][0]), self.settings.model_of(part)),
                _files(origin["score"], SCORE_FILE).of(part.key, fold),
                _files(origin.get("tune", ()), HELD_OUT).of(part.key, fold),
            )
            for part, origin in zip(self.method.parts, self.run["parts"][self.method.name], strict=True)
        ]
