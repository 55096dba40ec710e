"""Opens the run that `results/` shows, in whichever format it was stored."""

from typing import Any

from da4icl.config.loading import parse_settings
from da4icl.config.study import Purpose
from da4icl.engine.lock import LockedModel
from da4icl.errors import StudyError, suggest
from da4icl.pipeline.storage.finished import Finished
from da4icl.pipeline.storage.migration import FinishedInFormat1
from da4icl.pipeline.storage.results_folder import DAMAGED_RUN, RESULTS, last_run
from da4icl.settings import Reading
from da4icl.study_folder import in_study


def reading_of(stored: Finished) -> tuple[Reading, LockedModel | None]:
    """How its support corpus was read, and the recogniser. That corpus may be typed while another is not."""
    corpora = stored.settings.corpora
    support = next(corpus for corpus in corpora if corpus.name == stored.settings.support)
    heard = next((corpus for corpus in (support, *corpora) if corpus.audio), support)
    reading = support.reading.model_copy(update={"audio": heard.audio})
    return reading, LockedModel(**stored.run["recognisers"][heard.name]) if heard.audio else None


def finished(name: str | None, purpose: Purpose = "new text", run: dict[str, Any] | None = None) -> Finished:
    """A method of the last run. With no name, it is the study's default for this purpose."""
    run = run or last_run(in_study(RESULTS))
    settings = parse_settings(run["config"], "results/run.json")
    methods = {method.name: method for method in settings.methods}
    name = name or settings.default_method(purpose)
    if name not in methods:
        raise StudyError(f"The last run had no method '{name}'. {suggest(name, methods)}")
    parts = [part.get("score") for part in run.get("parts", {}).get(name, ())]
    if name not in run["scores"] or (
        run["format_version"] > 1 and not len(methods[name].parts) == len(parts) == sum(map(bool, parts))
    ):
        raise StudyError(DAMAGED_RUN)
    return (FinishedInFormat1 if run["format_version"] == 1 else Finished)(run, settings, methods[name])
