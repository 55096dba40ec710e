"""Puts one run's results in `results/`, whole."""

import json
import shutil
from pathlib import Path
from typing import Any

from da4icl.errors import StudyError
from da4icl.study.node import FORMAT, MANIFEST, Artifact

RESULTS = Path("results")
SUMMARY = RESULTS / "summary.txt"
STAMP = ".stamp-"
_NEW, _OLD = Path(".results-new"), Path(".results-old")


def stamp(report: Artifact) -> Path:
    """With fixed names alone, Snakemake would take another config's results for this one's."""
    return RESULTS / f"{STAMP}{report.digest}"


def check_replaceable() -> None:
    ours = any(RESULTS.glob(f"{STAMP}*")) or (RESULTS / ".da4icl").exists()
    if RESULTS.is_symlink() or (RESULTS.exists() and not ours and (RESULTS.is_file() or any(RESULTS.iterdir()))):
        raise StudyError(f"{RESULTS.absolute()} was not made by da4icl, and each run replaces it whole. Move it away.")


def publish(report: Artifact) -> None:
    report.verify()
    for leftover in (_NEW, _OLD):
        shutil.rmtree(leftover, ignore_errors=True)
    shutil.copytree(report.folder, _NEW, ignore=shutil.ignore_patterns(MANIFEST, ".*"), copy_function=shutil.copyfile)
    # Snakemake removes the stamp before it runs this again, so a second file marks the folder as ours.
    for name in (".da4icl", stamp(report).name):
        (_NEW / name).touch()
    if RESULTS.exists():
        RESULTS.rename(_OLD)
    _NEW.rename(RESULTS)
    shutil.rmtree(_OLD, ignore_errors=True)


def last_run() -> dict[str, Any]:
    """The record of the run that `results/` shows."""
    path = RESULTS / "run.json"
    try:
        run = dict(json.loads(path.read_bytes()))
    except (OSError, ValueError):
        raise StudyError(f"There is no readable {path} in {Path.cwd()}. Run the study first: `da4icl run`.") from None
    if run["format_version"] > FORMAT:
        raise StudyError(f"{path} was written by a newer da4icl. Upgrade da4icl.")
    return run
