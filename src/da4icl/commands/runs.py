"""`da4icl runs`: a study's earlier runs, and what differed from each to the next."""

from collections.abc import Iterator
from typing import Any

from da4icl.config.recorded import Changes, change_lines, setting_changes
from da4icl.errors import StudyError, some
from da4icl.report.results import headline_views_of
from da4icl.report.wording import METRIC_NAMES, number
from da4icl.study.history import Run, runs

MOST_SHOWN = 8  # changes, and methods
NO_RUN = "This study has no finished run yet. Run it first: `da4icl run`."


def _settings_of(run: Run) -> dict[str, Any]:
    """A run's settings, versions and pinned models, nested."""
    pins = {model["name"]: f"{model['revision'][:10]} {model['dtype']}" for model in run.record["models"]}
    return run.settings.model_dump(mode="json") | {"versions": run.record.get("versions", {}), "pinned": pins}


def changed_settings(a: Run, b: Run) -> Changes:
    """What differs from one run's settings and input files to another's."""
    changes = setting_changes(_settings_of(a), _settings_of(b))
    old_files, new_files = a.record["input_checksums"], b.record["input_checksums"]
    if files := sorted(name for name in old_files | new_files if old_files.get(name) != new_files.get(name)):
        changes["input files"] = "as they were", f"{len(files)} added, removed or edited ({some(files, 3)})"
    return changes


def _headlines(run: Run) -> Iterator[str]:
    """For each corpus, the methods' main metric on the queries that do not overlap the support set."""
    metrics = run.table("metrics")
    metric = run.target.main_metrics[0]
    names = [method.name for method in run.settings.methods]
    rows = metrics[(metrics["metric"] == metric) & metrics["method"].isin(names)]
    views = {view.corpus: view for view in headline_views_of(rows)}
    for corpus in rows["corpus"].unique():
        if view := views.get(corpus):
            figures = (f"{row.method} {number(metric, row.mean)}" for row in view.rows_in(rows).itertuples())
            yield f"{METRIC_NAMES[metric]} on {view}: {some(figures, MOST_SHOWN)}"
        else:
            yield f"No result on {corpus}: every labelled transcript overlaps the support set."


def _details(run: Run, before: Run | None) -> Iterator[str]:
    """The lines under a run's heading."""
    if before:
        changes = list(change_lines(changed_settings(before, run)))
        yield from changes[:MOST_SHOWN] or ["the same settings"]
        if len(changes) > MOST_SHOWN:
            yield f"and {len(changes) - MOST_SHOWN} more changes"
    yield from _headlines(run)
    yield from run.caveats
    if run.note:
        yield run.note


def listing() -> str:
    """What `da4icl runs` prints."""
    history = runs()
    if not history:
        raise StudyError(NO_RUN)
    lines = []
    before = None
    for run in history:
        try:
            details = [f"  {line}" for line in _details(run, before)]
        except (StudyError, OSError, KeyError, TypeError, ValueError):  # the last three, for an edited table
            lines.append(f"Run {run.name}: {run.folder} is damaged. You can delete it.")
            continue
        where = " (in results/)" if run is history[-1] else ""
        lines += [f"Run {run.name}, {run.finished:%Y-%m-%d %H:%M}{where}", *details]
        before = run
    return "\n".join([*lines, "", "`da4icl compare A B` sets two side by side; with no numbers, the last two."])
