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
from da4icl.pipeline.storage.schemas import HELD_OUT, SCORE_FILE, ScoreFiles
from da4icl.report.run_record import RunRecord


class StoredPart(NamedTuple):
    method: Method  # as it was scored
    data: JobInputs
    scores: list[Score]
    held_out: list[Score]

    def fitted(self, fold: int | None) -> Fitted:
        data = self.data
        return Fitted(data.chosen(self.method, fold), data.task(fold), data.prepared(self.method, fold), self.held_out)


def _files(artifacts: Sequence[Sequence[str]], name: str) -> ScoreFiles:
    return ScoreFiles([Artifact(*artifact).folder / name for artifact in artifacts])


@dataclass
class Finished:
    run: RunRecord
    settings: Settings
    method: Method

    def scores(self) -> dict[int | None, list[Score]]:
        """The final ones, by the outer fold that was held out."""
        method = self.method
        name = method.name if is_combined(method) else method.key
        files = _files(self.run["scores"][method.name], SCORE_FILE)
        return {fold: files.of(name, fold) for fold in (None, *range(self.settings.folds or 0))}

    def parts(self, fold: int | None) -> list[StoredPart]:
        return [
            StoredPart(
                part.for_scoring(),
                JobInputs.of(Artifact(*origin["score"][0]), self.settings.model_of(part)),
                _files(origin["score"], SCORE_FILE).of(part.key, fold),
                _files(origin.get("tune", ()), HELD_OUT).of(part.key, fold),
            )
            for part, origin in zip(self.method.parts, self.run["parts"][self.method.name], strict=True)
        ]
