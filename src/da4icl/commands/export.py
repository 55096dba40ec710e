"""`da4icl export`: writes a fitted method to a folder, without the transcripts that it was fitted on."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import pandas as pd

from da4icl.checks import novelty
from da4icl.checks.novelty import CommonWords, SupportWords
from da4icl.config.study import Settings
from da4icl.corpus.overlap import Rows
from da4icl.engine.lock import LockedModel
from da4icl.errors import StudyError, some
from da4icl.files import in_study, keep_private, private_folder
from da4icl.fitting.export import Export, StudyFacts
from da4icl.measures.effects import FEWEST_SPEAKERS
from da4icl.methods.base import External, Method, Portable
from da4icl.methods.baselines import Baseline
from da4icl.methods.registry import METHODS
from da4icl.methods.trained import Trained
from da4icl.report.card import model_card, profile
from da4icl.report.wording import listed
from da4icl.study.finished import FinishedStudy, Run
from da4icl.study.inputs import ScoredMethod
from da4icl.study.run_state import RESULTS

CARD = "README.md"


def study_facts(study: FinishedStudy, method: Method, support: Rows) -> StudyFacts:
    reading, recogniser = study.reading()
    run = Run(in_study(RESULTS), "the last run")
    target = study.settings.prediction_target
    return StudyFacts(
        reading=reading,
        recogniser=recogniser,
        usual_words=novelty.usual_words(row["text"] for row in support),
        splits_characters=True,
        is_typed=novelty.is_typed(support),
        is_synthetic=bool(study.run.get("note")),
        why_no_answers=novelty.why_no_answers(method.name, target, run.table("metrics"), run.table("predictions")),
    )


def support_rows(scored: ScoredMethod) -> Rows:
    """The transcripts that a method learned from, as rows of transcripts.parquet."""
    inputs = scored.inputs[0]
    known = inputs.split().by_id
    return [row for row in inputs.rows if row["corpus"] == inputs.settings.support and row["id"] in known]


# What can be exported


def _why_not_portable(part: Method) -> str | None:
    """The rest of a sentence that begins with the part's name, if it cannot be exported."""
    if isinstance(part, External):
        return "was fitted elsewhere"
    if isinstance(part, Baseline):
        return "has learned nothing from the words"
    if isinstance(part, Portable):
        return None
    if part.files:
        return f"runs your own code in {part.files[0]}, and an export holds no code"
    if isinstance(part, Trained):
        return "is a fine-tuned network, whose weights can memorise transcripts"
    if part.needs.demos and part.needs.demos.pairs:
        return "puts training transcripts into every prompt, so it cannot work without them"
    return "fits no weights of its own"


def _holds_rare_terms(part: Method) -> bool:
    return getattr(part, "min_people", FEWEST_SPEAKERS) < FEWEST_SPEAKERS


def _can_be_exported(method: Method) -> bool:
    return not any(_why_not_portable(part) or _holds_rare_terms(part) for part in method.parts)


def _check(method: Method, settings: Settings, folder: Path) -> None:
    name = method.name
    able = [other.name for other in settings.methods if _can_be_exported(other)]
    choice = f" Or choose with --method: {some(able)}." if able else ""
    for part in method.parts:
        if why := _why_not_portable(part):
            kinds = listed(use for use, (kind, _) in METHODS.items() if hasattr(kind, "discloses"))
            raise StudyError(
                f"{name} cannot be exported: {part.name} {why}. Only {kinds} can, and their "
                f"blends, such as `recipe`. Add one to the study's methods, and run it.{choice}"
            )
    if any(map(_holds_rare_terms, method.parts)):
        raise StudyError(
            f"{name} cannot be exported: its TF-IDF uses rare words, which would reveal what single people said. Write "
            f"`{{use: tfidf, min_people: {FEWEST_SPEAKERS}}}` in place of `tfidf`, or use the built-in `recipe`, and "
            f"run the study again.{choice}"
        )
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise StudyError(f"{folder} exists, and nothing was changed. Choose a new or empty folder.")


# The command


def _with_absolute_path(model: LockedModel | None) -> LockedModel | None:
    if model and model.is_folder:
        return replace(model, name=str(Path(model.name).expanduser().absolute()))
    return model


def _away_from_the_study(facts: StudyFacts) -> StudyFacts:
    """The facts without the reading settings that are about the study's own files and ids."""
    audio = facts.reading.audio.model_copy(update={"segments": None}) if facts.reading.audio else None
    reading = facts.reading.model_copy(update={"speaker_file": None, "one_speaker": False, "audio": audio})
    return facts.model_copy(update={"reading": reading, "recogniser": _with_absolute_path(facts.recogniser)})


@contextmanager
def _new_folder(folder: Path) -> Iterator[Path]:
    """Yields a scratch folder, which takes the place of `folder` once all is written."""
    parent = folder.absolute().parent
    parent.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(prefix=".export-", dir=parent) as scratch:
        new = Path(scratch, "new")
        private_folder(new)
        yield new
        keep_private(new)
        new.replace(folder)


def export(folder: Path, name: str | None = None) -> list[str]:
    """Writes the method of this name, or the study's default one, to the folder. Returns lines for the user."""
    folder = Path(folder).expanduser()
    study = FinishedStudy.open()
    method = study.method(name)
    _check(method, study.settings, folder)
    scored = study.scored(method)
    fitted = scored.fitted()
    setups = [part.setup.model_copy(update={"model": _with_absolute_path(part.setup.model)}) for part in fitted.parts]
    support = support_rows(scored)
    run = Run(RESULTS, "the last run")
    metrics = run.table("metrics")
    transcripts = run.table("transcripts").merge(pd.DataFrame(support)[["corpus", "id"]])
    facts = _away_from_the_study(study_facts(study, method, support))
    facts.profile = profile(study.settings, transcripts, metrics[metrics["method"] == method.name])
    models = [setup.model for setup in setups if setup.model]
    words = CommonWords.of(SupportWords(support)) if facts.reading.is_speech else None
    with _new_folder(folder) as new:
        Export(facts, fitted.with_setups(setups), words._asdict() if words else {}).write(new)
        card = model_card(method, study.settings, study.run, facts, support, metrics, models)
        (new / CARD).write_text(card, encoding="utf-8")
    lines = [
        f"Wrote {method.name} to {folder}. Use it with `da4icl predict PATH --from {folder}`.",
        f"Before you share it, read in {folder / CARD} what can still be learned from it.",
        *(f"It needs the model in {model.name}, which is not copied." for model in models if model.is_folder),
    ]
    if facts.why_no_answers:
        lines.append(f"{facts.why_no_answers} So it gives margins, and no answers.")
    if not study.settings.title:
        lines.append("Its model card names no task or language. For that, set `title`, run again, and export again.")
    return lines
