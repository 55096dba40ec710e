"""Puts one run's results in `results/`, whole or not at all."""

import json
import re
import shutil
from collections import defaultdict
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal, NamedTuple

from pydantic import BaseModel, Field

from da4icl.corpus.audio import corrections
from da4icl.corpus.listing import file_checksum
from da4icl.errors import StudyError, some, suggest
from da4icl.files import keep_private, link, private_folder, write_json
from da4icl.pipeline.storage.artifacts import FORMAT, Artifact
from da4icl.report.run_record import RunRecord
from da4icl.settings import CorpusSettings
from da4icl.study_folder import in_study

if TYPE_CHECKING:
    import pandas as pd

    from da4icl.config.study import Settings

RESULTS = Path("results")
SUMMARY = RESULTS / "summary.txt"
RECEIPT = RESULTS / ".da4icl"  # the report that results/ is a copy of, and the checksums of its files
DAMAGED_RUN = f"{RESULTS}/run.json is damaged. Run the study again, which restores it with no model work."
_DATA = "predictions|transcripts|metrics|runs|comparisons|diagnostics|folds|overlap"
_DATA += "|differences|subgroups|confounds|added|errors|baselines|measures|measure_effects|words|heard|layers"
_PAGES = r"(?:report|people)\.html|(?:summary|methods)\.txt"
FILES = rf"(?:{_PAGES}|run\.json|(?:{_DATA})\.(?:csv|parquet)|(?:tables|figures)/[^/]+)"
# These columns are text, whatever they look like.
_NAMES = (
    "corpus id method reference support_id participant covariate group baseline best word measure class against".split()
)
_NEW = Path(".results-new")
_OLD = Path(".results-old")


class _Receipt(NamedTuple):
    report: str = ""  # the name of its artifact
    files: Mapping[str, str] = {}  # the checksum of each file that was written


def _receipt() -> _Receipt:
    """What was last put into `results/`. It is empty if that is not known."""
    with suppress(OSError, ValueError, KeyError, TypeError, RecursionError):
        receipt = json.loads(in_study(RECEIPT).read_bytes())
        return _Receipt(str(receipt["report"]), dict(receipt["files"]))
    return _Receipt()


def shown() -> Artifact:
    """The report that `results/` is a copy of."""
    return Artifact("report", _receipt().report)


def is_current(report: Artifact) -> bool:
    """Whether `results/` shows this report, with no file missing or edited."""
    name, files = _receipt()
    return name == report.name and all(file_checksum(RESULTS / file) == written for file, written in files.items())


def summary() -> str:
    """What a run prints at its end."""
    kept = sorted(RESULTS.rglob("*.yours"))
    ending = f"A run writes its files anew. Your versions are kept as {some(kept)}.\n" if kept else ""
    return SUMMARY.read_text(encoding="utf-8") + ending


def earlier_results() -> str:
    """What to add to the message of a run that failed."""
    return "\nThis run did not finish, so results/ still shows an earlier one." if SUMMARY.exists() else ""


def check_replaceable() -> None:
    """Refuses a `results` that is someone else's."""
    is_ours = RECEIPT.exists() or (SUMMARY.exists() and (RESULTS / "run.json").exists())
    is_in_use = not is_ours and any(path.is_file() for path in RESULTS.rglob("*"))
    if RESULTS.is_symlink() or RESULTS.is_file() or is_in_use:
        raise StudyError(
            f"{RESULTS.absolute()} was not made by da4icl, which writes its own files there. Move it away."
        )


def _check_apart_from_transcriptions(corpus: CorpusSettings) -> None:
    path = Path(corpus.path).expanduser().resolve()
    transcribed = corrections.TRANSCRIBED.resolve()
    if path.is_relative_to(transcribed) or transcribed.is_relative_to(path):
        raise StudyError(
            f"{corpus.path} is a corpus, and a run would write its transcriptions into it, as "
            f"{corrections.TRANSCRIBED}/. Move the corpus to a folder of another name."
        )


def _input_names(settings: "Settings") -> list[str]:
    """The paths of all files and folders that the config names."""
    names = [name for corpus in settings.corpora for name in (corpus.path, corpus.label_file, corpus.speaker_file)]
    names += [corpus.audio.segments for corpus in settings.corpora if corpus.audio]
    names += [settings.fold_file, *(name for part in settings.parts for name in part.input_files)]
    return [name for name in names if name]


def check_inputs(settings: "Settings") -> None:
    """Refuses an input that lies where a run writes."""
    if any(corpus.audio for corpus in settings.corpora):
        for corpus in settings.corpora:
            _check_apart_from_transcriptions(corpus)
    root = RESULTS.resolve()
    for name in _input_names(settings):
        path = Path(name).expanduser().resolve()
        inside = path.relative_to(root).as_posix() if path.is_relative_to(root) else ""
        if name == settings.fold_file and inside == "folds.csv":  # a run writes the same folds back
            continue
        if re.fullmatch(rf"{FILES}|\.|tables|figures", inside):
            raise StudyError(
                f"{name} is an input, and a run writes there. Copy it out of {RESULTS}/, and name the copy."
            )


def _checksums_by_name() -> dict[str, set[str]]:
    """For each file that the last run may have put into `results/`, the checksums that it may have had.

    With no receipt, as from the first release, these come from all stored reports.
    """
    written = _receipt().files
    if written:
        return {name: {checksum} for name, checksum in written.items()}
    checksums = defaultdict(set)
    for folder in Artifact("report", "").folder.glob("*/"):
        for path in filter(Path.is_file, folder.rglob("*")):
            checksums[path.relative_to(folder).as_posix()].add(file_checksum(path))
    return dict(checksums)


def _carry_over_users_files(new: _Receipt) -> None:
    """Keeps each file that a user added, and under a name that ends in .yours each one that they edited."""
    written = _checksums_by_name()
    for path in sorted(RESULTS.rglob("*")):
        name = path.relative_to(RESULTS).as_posix()
        is_bookkeeping = name == RECEIPT.name or re.fullmatch(r"\.stamp-\w+", name)
        ours = {*written.get(name, ()), new.files.get(name)}
        if is_bookkeeping or (path.is_file() and file_checksum(path) in ours):
            continue
        if path.is_dir() and (_NEW / name).is_dir():
            continue
        kept = _NEW / (f"{name}.yours" if name in written else name)
        while kept.exists():  # this run needs the name, or a later edit has taken it
            kept = kept.with_name(f"{kept.name}.yours")
        if path.is_symlink():
            kept.symlink_to(path.readlink())
        elif path.is_dir():
            kept.mkdir()
        else:
            link(path, kept)


def replace_results(report: Artifact) -> None:
    """Makes `results/` a copy of the report, and keeps any file there that the user added or edited."""
    if _OLD.exists() and not any(RESULTS.glob("*")):  # an earlier run died between the two renames
        shutil.rmtree(RESULTS, ignore_errors=True)
        _OLD.rename(RESULTS)
    for leftover in (_NEW, _OLD):
        shutil.rmtree(leftover, ignore_errors=True)
    names = list(report.record()["files"])
    try:
        private_folder(_NEW)
        for name in names:
            (_NEW / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(report.folder / name, _NEW / name)
        receipt = _Receipt(report.name, {name: file_checksum(_NEW / name) for name in (*names, ".gitignore")})
        write_json(_NEW / RECEIPT.name, receipt._asdict())
        keep_private(_NEW)
        _carry_over_users_files(receipt)
        if RESULTS.exists():
            RESULTS.rename(_OLD)
        _NEW.rename(RESULTS)
    finally:
        if _OLD.exists() and not RESULTS.exists():
            _OLD.rename(RESULTS)
        for leftover in (_NEW, _OLD):
            shutil.rmtree(leftover, ignore_errors=True)


class _Model(BaseModel):
    name: str
    methods: list[str]


class _Run(BaseModel):
    """What run.json must have for the commands to use it."""

    format_version: Literal[1, 2]
    config: dict[str, Any]
    model: str | None
    models: list[_Model]
    note: str | None
    input_checksums: dict[str, str]
    scores: dict[str, Annotated[list[tuple[str, str]], Field(min_length=1)]]
    parts: dict[str, list[dict[str, list[tuple[str, str]]]]] = {}


def table_files(folder: Path = RESULTS) -> dict[str, Path]:
    """The tables in a folder of results, by name: those at its top, and those of the report."""
    shown = {name: path for path in folder.glob("tables/*.csv") for name in (path.stem, f"tables/{path.stem}")}
    return shown | {path.stem: path for kind in ("csv", "parquet") for path in folder.glob(f"*.{kind}")}


def read_table(name: str, folder: Path = RESULTS) -> "pd.DataFrame":
    """A table as it was before it was written: names stay text, even NA, and lose the quote for spreadsheets."""
    import pandas as pd

    files = table_files(folder)
    path = files.get(name.removesuffix(".csv").removesuffix(".parquet"))
    if path is None and name in _DATA.split("|"):
        raise StudyError(f"{folder} has no table '{name}'. If a run should have made it, run the study again.")
    if path is None:
        names = sorted({file.stem for file in files.values()})
        raise StudyError(f"{folder} has no table '{name}'. {suggest(name, names)}")
    try:
        if path.suffix == ".parquet":
            return pd.read_parquet(path)
        table = pd.read_csv(path, dtype=dict.fromkeys(_NAMES, str), keep_default_na=False, na_values=[""])
    except ValueError:
        raise StudyError(f"{path} is damaged. Run the study again, which restores it with no model work.") from None
    return table.replace(r"^'(?=\s*[=+@-])", "", regex=True)


def last_run(folder: Path = RESULTS) -> RunRecord:
    """The record of the run that `results/` shows."""
    path = folder / "run.json"
    try:
        run: RunRecord = json.loads(path.read_bytes())
        if run["format_version"] > FORMAT:
            raise StudyError(f"{path} was written by a newer da4icl. Upgrade da4icl.")
        _Run.model_validate(run)
    except OSError:
        raise StudyError(f"There is no readable {path.absolute()}. Run the study first: `da4icl run`.") from None
    except (ValueError, KeyError, TypeError, RecursionError):
        raise StudyError(DAMAGED_RUN.replace(f"{RESULTS}/", f"{folder}/")) from None
    return run
