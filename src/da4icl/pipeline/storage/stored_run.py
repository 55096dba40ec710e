"""Opens the run that `results/` shows, in whichever format it was stored."""

from collections.abc import Iterable
from dataclasses import replace

from da4icl.config.recorded import recorded_settings
from da4icl.config.study import Purpose
from da4icl.corpus.listing import input_checksum
from da4icl.engine.lock import LockedModel
from da4icl.errors import StudyError, suggest
from da4icl.own_code.loading import changed_input
from da4icl.pipeline.storage.finished import Finished
from da4icl.pipeline.storage.migration import FinishedInFormat1
from da4icl.pipeline.storage.results_folder import DAMAGED_RUN, RESULTS, last_run
from da4icl.report.run_record import RunRecord
from da4icl.settings import Reading
from da4icl.study_folder import in_study

SOURCE = "results/run.json"


def reading_of(stored: Finished) -> tuple[Reading, LockedModel | None]:
    """How the run read its support corpus, and its recogniser. That corpus may be typed while another is recorded."""
    corpora = stored.settings.corpora
    support = next(corpus for corpus in corpora if corpus.name == stored.settings.support)
    recorded = next((corpus for corpus in (support, *corpora) if corpus.audio), support)
    reading = support.reading.model_copy(update={"audio": recorded.audio})
    return reading, LockedModel(**stored.run["recognisers"][recorded.name]) if recorded.audio else None


def finished(name: str | None, purpose: Purpose = "new text", run: RunRecord | None = None) -> Finished:
    """A method of the last run. With no name, it is the study's default for this purpose.

    It runs no file of the user's, so a method from one cannot score until it has been through `with_own_code`.
    """
    run = run or last_run(in_study(RESULTS))
    settings = recorded_settings(run, SOURCE)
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


def check_unchanged(stored: Finished, files: Iterable[str]) -> None:
    """Refuses a user's file that is no longer the one that the run used."""
    for file in files:
        if not in_study(file).exists():
            raise StudyError(
                f"{file} is gone, and {stored.method.name} needs it. Put it back, or choose another method."
            )
        if input_checksum(file) != stored.run["input_checksums"].get(file):
            raise changed_input(file, "the last run")


def with_own_code(stored: Finished) -> Finished:
    """The method with any class of the user's loaded, once its files are seen to be those that the run used."""
    files = [file for part in stored.method.parts for file in part.code_files]
    if not files:
        return stored
    check_unchanged(stored, files)
    name = stored.method.name
    settings = recorded_settings(stored.run, SOURCE, loaded=name)
    return replace(stored, settings=settings, method=next(method for method in settings.methods if method.name == name))
