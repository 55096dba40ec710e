"""`da4icl runs`: a study's earlier runs, and what differed from each to the next."""

import json
from collections.abc import Iterator, Mapping
from typing import Any

from da4icl.errors import StudyError, some
from da4icl.methods.abilities import caveats_of
from da4icl.pipeline.storage.history import Run, runs
from da4icl.report.wording import METRIC_NAMES, number

MOST_SHOWN, LONGEST_VALUE = 8, 60
ABSENT = "(absent)"
NO_RUN = "This study has no finished run yet. Run it first: `da4icl run`."

Changes = dict[str, tuple[Any, Any]]


def _flat(value: Any, place: str = "") -> Iterator[tuple[str, Any]]:
    if isinstance(value, list) and value and all(isinstance(each, dict) and "name" in each for each in value):
        yield place, [each["name"] for each in value]
        value = {each["name"]: each for each in value}
    if isinstance(value, dict):
        for key, own in value.items():
            yield from _flat(own, f"{place}.{key}".lstrip("."))
    else:
        yield place, value


def _facts(run: Run) -> dict[str, Any]:
    record = run.record
    pinned = {f"pinned.{model['name']}": f"{model['revision'][:10]} {model['dtype']}" for model in record["models"]}
    return dict(_flat(run.settings.model_dump(mode="json") | {"versions": record.get("versions", {})})) | pinned


def changed_settings(a: Run, b: Run) -> Changes:
    """A method or a corpus that only follows a changed default is not listed, nor are the settings of a new one."""
    old, new = _facts(a), _facts(b)
    found = {key: (old.get(key, ABSENT), new.get(key, ABSENT)) for key in old | new}
    found = {key: pair for key, pair in found.items() if pair[0] != pair[1]}

    def is_implied(key: str) -> bool:
        if key.startswith("versions."):  # a package that only one of them used
            return None in found[key] or ABSENT in found[key]
        if not key.startswith(("methods.", "corpora.", "labels.")):
            return False
        return ABSENT in found[key] or any(key.endswith(f".{other}") and found[other] == found[key] for other in found)

    changes = {key: pair for key, pair in found.items() if not is_implied(key)}
    before, after = a.record["input_checksums"], b.record["input_checksums"]
    if files := sorted(name for name in before | after if before.get(name) != after.get(name)):
        changes["input files"] = "as they were", f"{len(files)} added, removed or edited ({some(files, 3)})"
    return changes


def told(changes: Mapping[str, tuple[Any, Any]], longest: int = LONGEST_VALUE) -> Iterator[str]:
    for key, pair in changes.items():
        texts = [value if isinstance(value, str) else json.dumps(value, ensure_ascii=False) for value in pair]
        # Of two long values, the part where they begin to differ.
        same = next((n for n, (x, y) in enumerate(zip(*texts, strict=False)) if x != y), min(map(len, texts)))
        start = max(same - 20, 0) if max(map(len, texts)) > longest else 0
        old, new = (
            "..." * bool(start) + t[start : start + longest] + "..." * (len(t) > start + longest) for t in texts
        )
        yield f"{key}: {old} -> {new}"


def _headlines(run: Run) -> Iterator[str]:
    metrics, names = run.table("metrics"), [method.name for method in run.settings.methods]
    metric = "rmse" if run.settings.quantity else "balanced_accuracy"
    rows = metrics[(metrics["subset"] == "all") & (metrics["metric"] == metric) & metrics["method"].isin(names)]
    for corpus, own in rows.groupby("corpus", sort=False):
        figures = some((f"{row.method} {number(metric, row.mean)}" for row in own.itertuples()), MOST_SHOWN)
        yield f"{METRIC_NAMES[metric]} on {corpus}: {figures}"


def listing() -> str:
    if not (every := runs()):
        raise StudyError(NO_RUN)
    lines: list[str] = []
    before: Run | None = None
    for run in every:
        try:
            changes = list(told(changed_settings(before, run))) if before else []
            more = [f"and {len(changes) - MOST_SHOWN} more changes"] * (len(changes) > MOST_SHOWN)
            caveats = [caveat for method in run.settings.methods for caveat in caveats_of(method)]
            own = [*changes[:MOST_SHOWN], *more, *["the same settings"] * bool(before and not changes)]
            own += [*_headlines(run), *caveats, *filter(None, [run.record["note"]])]
            lines += [f"Run {run.name}, {run.finished:%Y-%m-%d %H:%M}" + " (in results/)" * (run is every[-1])]
            lines, before = [*lines, *(f"  {line}" for line in own)], run
        except (StudyError, OSError, TypeError, ValueError):  # the last two, for cells of another kind
            lines.append(f"Run {run.name}: {run.folder} is damaged. You can delete it.")
    return "\n".join([*lines, "", "`da4icl compare A B` sets two side by side; with no numbers, the last two."])
