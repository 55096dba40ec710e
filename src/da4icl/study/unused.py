"""Finds what can be deleted from a study."""

from pathlib import Path
from typing import NamedTuple

from da4icl.study.node import MEMO, STAGES, Artifact
from da4icl.study.plan import Plan
from da4icl.study.publish import RESULTS, STAMP


class Unused(NamedTuple):
    folder: Path
    size: int


def _shown_in_results() -> set[Artifact]:
    """What `explain` and `predict` read, which differs from the plan's after a run with overrides."""
    reports = [Artifact("report", path.name.removeprefix(STAMP)) for path in RESULTS.glob(f"{STAMP}*")]
    return {
        artifact
        for report in reports
        if report.is_done
        for group in ([report], *report.manifest()["node"]["parents"].values())
        for artifact in map(Artifact._make, group)
    }


def unused(plan: Plan, everything: bool) -> list[Unused]:
    """The memo and trained weights are hours of model time, so they count only with `everything`."""
    used = {*plan.nodes, *_shown_in_results()}
    folders = [
        folder
        for stage in STAGES
        if everything or stage != "train"
        for folder in sorted(Artifact(stage, "").folder.glob("*/"))
        if Artifact(stage, folder.name) not in used
    ]
    folders += [MEMO] if everything and MEMO.exists() else []
    return [Unused(f, sum(path.stat().st_size for path in f.rglob("*") if path.is_file())) for f in folders]
