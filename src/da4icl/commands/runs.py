"""`da4icl runs`: a study's earlier runs, and what differed from each to the next."""

import json
import os
from collections.abc import Iterator
from typing import Any

from da4icl.errors import StudyError, some
from da4icl.pipeline.storage.history import Run, runs
from da4icl.report.results import headline_views_of
from da4icl.report.wording import METRIC_NAMES, number

MOST_SHOWN = 8  # changes, and methods
LONGEST_VALUE = 60  # characters
ABSENT = "(absent)"
NO_RUN = "This study has no finished run yet. Run it first: `da4icl run`."

Changes = dict[str, tuple[Any, Any]]  # by a setting's dotted path, its earlier and its later value


def _flattened(value: Any, place: str = "") -> Iterator[tuple[str, Any]]:
    """Nested settings by their dotted paths. The items of a list of methods, corpora or labels go by their names."""
    if isinstance(value, list) and value and all(isinstance(item, dict) and "name" in item for item in value):
        yield place, [item["name"] for item in value]
        value = {item["name"]: item for item in value}
    if isinstance(value, dict):
        for key, inner in value.items():
            yield from _flattened(inner, f"{place}.{key}".lstrip("."))
    else:
        yield place, value


def _settings_of(run: Run) -> dict[str, Any]:
    """A run's settings, versions and pinned models, by dotted path."""
    nested = run.settings.model_dump(mode="json") | {"versions": run.record.get("versions", {})}
    pins = {f"pinned.{model['name']}": f"{model['revision'][:10]} {model['dtype']}" for model in run.record["models"]}
    return dict(_flattened(nested)) | pins


def _is_implied(key: str, changes: Changes) -> bool:
    """Whether a change only follows from another, and so is not worth listing."""
    values = changes[key]
    if key.startswith("versions."):  # of a package that only one of the runs used
        return None in values or ABSENT in values
    if not key.startswith(("methods.", "corpora.", "labels.")):
        return False
    follows_default = any(key.endswith(f".{other}") and changes[other] == values for other in changes)
    return ABSENT in values or follows_default


def changed_settings(a: Run, b: Run) -> Changes:
    """What differs from one run's settings and input files to another's."""
    old, new = _settings_of(a), _settings_of(b)
    pairs = {key: (old.get(key, ABSENT), new.get(key, ABSENT)) for key in old | new}
    differing = {key: (before, after) for key, (before, after) in pairs.items() if before != after}
    changes = {key: values for key, values in differing.items() if not _is_implied(key, differing)}
    old_files, new_files = a.record["input_checksums"], b.record["input_checksums"]
    if files := sorted(name for name in old_files | new_files if old_files.get(name) != new_files.get(name)):
        changes["input files"] = "as they were", f"{len(files)} added, removed or edited ({some(files, 3)})"
    return changes


def _excerpt(text: str, start: int, length: int) -> str:
    opening = "..." if start else ""
    ending = "..." if len(text) > start + length else ""
    return opening + text[start : start + length] + ending


def change_lines(changes: Changes, longest: int = LONGEST_VALUE) -> Iterator[str]:
    """A line for each change. Of two long values it shows the part where they begin to differ."""
    for key, values in changes.items():
        old, new = (value if isinstance(value, str) else json.dumps(value, ensure_ascii=False) for value in values)
        shared = len(os.path.commonprefix([old, new]))  # noqa: RUF071 (these are texts, and no paths)
        start = max(shared - 20, 0) if max(len(old), len(new)) > longest else 0
        yield f"{key}: {_excerpt(old, start, longest)} -> {_excerpt(new, start, longest)}"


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
