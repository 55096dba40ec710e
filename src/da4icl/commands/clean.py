"""`da4icl clean`: finds what can be deleted from a study."""

import shutil
from pathlib import Path

from da4icl.config.study import Settings
from da4icl.engine.lock import ModelLock
from da4icl.pipeline.plan.costs import size_of
from da4icl.pipeline.plan.fingerprints import take_fingerprints
from da4icl.pipeline.plan.jobs import Plan
from da4icl.pipeline.run_state import ensure_idle
from da4icl.pipeline.stages import STAGES
from da4icl.pipeline.storage import results_folder
from da4icl.pipeline.storage.artifacts import HISTORY, MEMO, Artifact
from da4icl.pipeline.storage.migration import shown_in_format_1


def _shown_in_results() -> set[Artifact]:
    """The artifacts that `explain` and `predict` read, which differ from the plan's after a run with overrides."""
    reports = [report for report in (results_folder.shown(), *shown_in_format_1()) if report.is_done]
    return {*reports, *(artifact for report in reports for group in report.parents().values() for artifact in group)}


def unused(plan: Plan, everything: bool) -> list[Path]:
    """The folders that nothing uses. The memo and trained weights took hours, and count only with `everything`."""
    used = {*plan.nodes, *_shown_in_results()}
    folders = [
        folder
        for stage in STAGES
        if everything or stage != "train"
        for folder in sorted(Artifact(stage, "").folder.glob("*/"))
        if Artifact(stage, folder.name) not in used
    ]
    if everything and MEMO.exists():
        folders.append(MEMO)
    return folders


def clean(settings: Settings, everything: bool, delete: bool, history: bool = False) -> None:
    """Lists the unused folders with their sizes, and with `delete` deletes them."""
    folders = unused(Plan(settings, take_fingerprints(settings, ModelLock())), everything)
    if history and HISTORY.exists():
        folders.append(HISTORY)
    if delete:
        ensure_idle()
    total = 0
    for folder in folders:
        size = sum(path.stat().st_size for path in folder.rglob("*") if path.is_file())
        total += size
        print(f"{size_of(size):>12}  {folder}")
        if delete:
            shutil.rmtree(folder)
    amount = f"{size_of(total)} in {len(folders)} folders"
    print(f"Deleted {amount}." if delete else f"{amount}. Nothing was deleted; --yes deletes them.")
