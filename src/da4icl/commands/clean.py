"""`da4icl clean`: finds what can be deleted from a study."""

import shutil
from pathlib import Path

from da4icl import user_code
from da4icl.config.study import Settings
from da4icl.engine.lock import CACHE, ModelLock
from da4icl.study.artifacts import ARTIFACTS, HISTORY
from da4icl.study.earlier_formats import adopt_trained_weights
from da4icl.study.estimates import size_in_words
from da4icl.study.finished import FinishedStudy
from da4icl.study.keys import jobs_of
from da4icl.study.run_state import RESULTS, ensure_idle
from da4icl.study.study import Study


def unused(settings: Settings, everything: bool) -> list[Path]:
    """The folders that nothing uses. The cache and trained weights took hours, and count only with `everything`."""
    used = {job.artifact.path for job in jobs_of(Study.of(settings, ModelLock()))}
    if (RESULTS / "run.json").exists():  # whose artifacts differ from the config's after a run with overrides
        used |= {artifact.path for artifact in FinishedStudy.open().artifacts()}
        used |= {ARTIFACTS / "report" / stamp.name.partition("-")[2] for stamp in RESULTS.glob(".*-*")}
    kept = {CACHE, HISTORY, user_code.RECORDS, *([] if everything else [ARTIFACTS / "train"])}
    folders = [folder for folder in sorted(ARTIFACTS.glob("*/*/")) if folder.parent not in kept and folder not in used]
    return [*folders, CACHE] if everything and CACHE.exists() else folders


def clean(settings: Settings, everything: bool, delete: bool, history: bool = False) -> None:
    """Lists the unused folders with their sizes, and with `delete` deletes them."""
    folders = unused(settings, everything)
    if history and HISTORY.exists():
        folders.append(HISTORY)
    if delete:
        ensure_idle()
    if delete and not everything:  # weights in format 1 can be found only through artifacts that are deleted here
        adopt_trained_weights(settings)
    total = 0
    for folder in folders:
        size = sum(path.stat().st_size for path in folder.rglob("*") if path.is_file())
        total += size
        print(f"{size_in_words(size):>12}  {folder}")
        if delete:
            shutil.rmtree(folder)
    amount = f"{size_in_words(total)} in {len(folders)} folders"
    print(f"Deleted {amount}." if delete else f"{amount}. Nothing was deleted; --yes deletes them.")
