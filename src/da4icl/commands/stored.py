"""Opens the run that `results/` shows, in whichever format it was stored."""

from collections.abc import Sequence
from typing import Any

from da4icl.engine.lock import LockedModel
from da4icl.errors import StudyError, suggest
from da4icl.pipeline.finished import Finished
from da4icl.pipeline.migration import FinishedInFormat1
from da4icl.pipeline.publish import DAMAGED_RUN, RESULTS, last_run
from da4icl.settings import Reading, parse_settings
from da4icl.study_folder import in_study

FOR_NEW_TEXT = ("recipe", "da4icl")


def reading_of(stored: Finished) -> tuple[Reading, LockedModel | None]:
    """How its support corpus was read, and the recogniser. That corpus may be typed while another is not."""
    corpora = stored.settings.corpora
    support = next(corpus for corpus in corpora if corpus.name == stored.settings.support)
    heard = next((corpus for corpus in (support, *corpora) if corpus.audio), support)
    reading = support.reading.model_copy(update={"audio": heard.audio})
    return reading, LockedModel(**stored.run["recognisers"][heard.name]) if heard.audio else None


def finished(name: str | None, preferred: Sequence[str] = (), run: dict[str, Any] | None = None) -> Finished:
    """With no name, the first of `preferred` that the run has, or else its first method."""
    run = run or last_run(in_study(RESULTS))
    settings = parse_settings(run["config"], "results/run.json")
    methods = {method.name: method for method in settings.methods}
    name = name or next(each for each in (*preferred, *methods) if each in methods)
    if name not in methods:
        raise StudyError(f"The last run had no method '{name}'. {suggest(name, methods)}")
    parts = [part.get("score") for part in run.get("parts", {}).get(name, ())]
    if name not in run["scores"] or (
        run["format_version"] > 1 and not len(methods[name].parts) == len(parts) == sum(map(bool, parts))
    ):
        raise StudyError(DAMAGED_RUN)
    return (FinishedInFormat1 if run["format_version"] == 1 else Finished)(run, settings, methods[name])
