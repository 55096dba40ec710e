"""Puts one run's results in `results/`, whole or not at all."""

import io
import json
import re
import shutil
import zipfile
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pydantic import BaseModel

from da4icl.config.study import Settings
from da4icl.corpus.audio import corrections
from da4icl.corpus.files import file_checksum
from da4icl.errors import StudyError, suggest
from da4icl.files import keep_private, link, private_folder, write_json
from da4icl.report.run_record import ALL_TABLES, RunRecord
from da4icl.settings import CorpusSettings
from da4icl.study import earlier_formats
from da4icl.study.artifacts import FORMAT
from da4icl.study.result_files import DATA, PAGES
from da4icl.study.run_state import RESULTS, SUMMARY

if TYPE_CHECKING:
    import pandas as pd

RECEIPT = RESULTS / ".da4icl"  # the checksums of the files that a run wrote
STAMP = "results/.done-{key}"  # the output of the rule `report`, which goes when other results take the place of these
_STAMP_NAME = re.compile(r"\.(done|stamp)-\w+")
_TABLES = [Path(name).stem for name in DATA]
FILES = rf"(?:{'|'.join(map(re.escape, PAGES))}|(?:{'|'.join(_TABLES)})\.(?:csv|parquet)|(?:tables|figures)/[^/]+)"
# These columns are text, whatever they look like.
_NAMES = "corpus id method reference support_id participant covariate group baseline best word measure class".split()
_NAMES += ["against", "generated", "visit", "comparator"]
_NEW = Path(".results-new")
_OLD = Path(".results-old")


def _receipt() -> dict[str, str]:
    """The checksum of each file that was last put into `results/`. It is empty if that is not known."""
    with suppress(OSError, ValueError, KeyError, TypeError, RecursionError):
        return dict(json.loads(RECEIPT.read_bytes())["files"])
    return {}


def is_intact() -> bool:
    """Whether no file that a run put into `results/` is missing or edited."""
    files = _receipt()
    return bool(files) and all(file_checksum(RESULTS / file) == written for file, written in files.items())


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


def input_names(settings: Settings) -> list[str]:
    """The paths of all files and folders that the config names."""
    names = [name for corpus in settings.corpora for name in (corpus.path, corpus.label_file, corpus.speaker_file)]
    names += [corpus.audio.segments for corpus in settings.corpora if corpus.audio]
    names += [settings.fold_file, *(name for part in settings.parts for name in part.files)]
    return [name for name in names if name]


def check_inputs(settings: Settings) -> None:
    """Refuses an input that lies where a run writes."""
    if any(corpus.audio for corpus in settings.corpora):
        for corpus in settings.corpora:
            _check_apart_from_transcriptions(corpus)
    root = RESULTS.resolve()
    for name in input_names(settings):
        path = Path(name).expanduser().resolve()
        inside = path.relative_to(root).as_posix() if path.is_relative_to(root) else ""
        if name == settings.fold_file and inside == "folds.csv":  # a run writes the same folds back
            continue
        if re.fullmatch(rf"{FILES}|\.|tables|figures", inside):
            raise StudyError(
                f"{name} is an input, and a run writes there. Copy it out of {RESULTS}/, and name the copy."
            )


def _written() -> dict[str, set[str]]:
    """For each file that the last run wrote, the checksums that it may have had."""
    return {name: {checksum} for name, checksum in _receipt().items()} or earlier_formats.checksums_of_results()


def files_by_author() -> tuple[list[Path], list[Path]]:
    """The results that are as a run wrote them, and the files that a user added or edited."""
    written = _written()
    ours: list[Path] = []
    users: list[Path] = []
    for path in sorted(RESULTS.rglob("*")):
        name = path.relative_to(RESULTS).as_posix()
        if name in (RECEIPT.name, ".gitignore") or (path.is_dir() and not path.is_symlink()):
            continue
        is_ours = _STAMP_NAME.fullmatch(name) or file_checksum(path) in written.get(name, ())
        (ours if is_ours else users).append(path)
    return [*ours, *filter(Path.exists, (_NEW, _OLD))], users


def _carry_over_users_files(new: Mapping[str, str]) -> None:
    """Keeps each file that a user added, and under a name that ends in .yours each one that they edited."""
    written = _written()
    for path in sorted(RESULTS.rglob("*")):
        name = path.relative_to(RESULTS).as_posix()
        is_bookkeeping = name == RECEIPT.name or _STAMP_NAME.fullmatch(name)
        ours = {*written.get(name, ()), new.get(name)}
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


def replace_results(folder: Path, key: str) -> None:
    """Makes `results/` a copy of the folder, and keeps any file there that the user added or edited."""
    if _OLD.exists() and not any(RESULTS.glob("*")):  # an earlier run died between the two renames
        shutil.rmtree(RESULTS, ignore_errors=True)
        _OLD.rename(RESULTS)
    for leftover in (_NEW, _OLD):
        shutil.rmtree(leftover, ignore_errors=True)
    try:
        shutil.copytree(folder, _NEW)
        private_folder(_NEW)
        receipt = {path.relative_to(_NEW).as_posix(): file_checksum(path) for path in _NEW.rglob("*") if path.is_file()}
        write_json(_NEW / RECEIPT.name, {"files": dict(sorted(receipt.items()))})
        (_NEW / Path(STAMP.format(key=key)).name).touch()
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


def table_files(folder: Path = RESULTS) -> dict[str, Path | zipfile.Path]:
    """The tables in a folder of results, by name: those at its top, and those of the report."""
    of_report: list[Path | zipfile.Path] = []
    with suppress(OSError, zipfile.BadZipFile):  # earlier releases wrote a file for each
        of_report += zipfile.Path(folder / ALL_TABLES).iterdir()
    of_report += folder.glob("tables/*.csv")
    shown = {name: path for path in of_report for name in (path.stem, f"tables/{path.stem}")}
    return shown | {path.stem: path for kind in ("csv", "parquet") for path in folder.glob(f"*.{kind}")}


def read_table(name: str, folder: Path = RESULTS) -> "pd.DataFrame":
    """A table as it was before it was written: names stay text, even NA, and lose the quote for spreadsheets."""
    import pandas as pd

    files = table_files(folder)
    path = files.get(name.removesuffix(".csv").removesuffix(".parquet"))
    if path is None and name in _TABLES:
        raise StudyError(f"{folder} has no table '{name}'. If a run should have made it, run the study again.")
    if path is None:
        names = sorted({file.stem for file in files.values()})
        raise StudyError(f"{folder} has no table '{name}'. {suggest(name, names)}")
    try:
        if path.suffix == ".parquet":
            return pd.read_parquet(path)
        data = io.BytesIO(path.read_bytes())
        table = pd.read_csv(data, dtype=dict.fromkeys(_NAMES, str), keep_default_na=False, na_values=[""])
    except (ValueError, zipfile.BadZipFile):
        raise StudyError(f"{path} is damaged. Run the study again, which restores it with no model work.") from None
    return table.replace(r"^'(?=\s*[=+@-])", "", regex=True)


class _Model(BaseModel):
    name: str
    methods: list[str]


class _Run(BaseModel):
    """What run.json must have for the commands to use it."""

    config: dict[str, Any]
    model: str | None
    models: list[_Model]
    note: str | None
    input_checksums: dict[str, str]


def last_run(folder: Path = RESULTS) -> RunRecord:
    """The record of the run that a folder of results shows."""
    path = folder / "run.json"
    try:
        run: RunRecord = json.loads(path.read_bytes())
        if run["format_version"] > FORMAT:
            raise StudyError(f"{path} was written by a newer da4icl. Upgrade da4icl.")
        _Run.model_validate(run)
        return earlier_formats.upgraded_run(run)
    except OSError:
        raise StudyError(f"There is no readable {path.absolute()}. Run the study first: `da4icl run`.") from None
    except (ValueError, KeyError, TypeError, RecursionError):
        raise StudyError(f"{path} is damaged. Run the study again, which restores it with no model work.") from None
