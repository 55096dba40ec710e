"""Opens the run that `results/` shows, in whichever format it was stored."""

from da4icl.config.loading import parse_settings
from da4icl.config.study import Purpose
from da4icl.engine.lock import LockedModel
from da4icl.errors import StudyError, suggest
from da4icl.pipeline.storage.finished import Finished
from da4icl.pipeline.storage.migration import FinishedInFormat1
from da4icl.pipeline.storage.results_folder import DAMAGED_RUN, RESULTS, last_run
from da4icl.report.run_record import RunRecord
from da4icl.settings import Reading
from da4icl.study_folder import in_study


def reading_of(stored: Finished) -> tuple[Reading, LockedModel | None]:
    """How the run read its support corpus, and its recogniser. That corpus may be typed while another is recorded."""
    corpora = stored.settings.corpora
    support = next(corpus for corpus in corpora if corpus.name == stored.settings.support)
    recorded = next((corpus for corpus in (support, *corpora) if corpus.audio), support)
    reading = support.reading.model_copy(update={"audio": recorded.audio})
    return reading, LockedModel(**stored.run["recognisers"][recorded.name]) if recorded.audio else None


def finished(name: str | None, purpose: Purpose = "new text", run: RunRecord | None = None) -> Finished:
    """A method of the last run. With no name, it is the study's default for this purpose."""
    run = run or last_run(in_study(RESULTS))
    settings = parse_settings(run["config"], "results/run.json")
    methods = {method.name: method for method in settings.methods}
    name = name or settings.default_method(purpose)
    if name not in methods:
        raise StudyError(f"The last run had no method '{name}'. {suggest(name, methods)}")
    method = methods[name]
    if name not in run["scores"]:
        raise StudyError(DAMAGED_RUN)
    if run["format_version"] == 1:
        return FinishedInFormat1(run, settings, method)
    parts = run.get("parts", {}).get(name, ())
    if len(parts) != len(method.parts) or not all(part.get("score") for part in parts):
        raise StudyError(DAMAGED_RUN)
    return Finished(run, settings, method)
