"""`da4icl runs` and `compare`: a study's earlier runs, and what differed between them."""

import json
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd

from da4icl.config.recorded import Changes, change_lines, setting_changes
from da4icl.errors import StudyError, some
from da4icl.evaluation.differences import Side, answer_changes, common_queries, is_unchanged, metric_changes
from da4icl.evaluation.sample import KEYS
from da4icl.methods.registry import caveats_of
from da4icl.report.results import headline_views_of
from da4icl.report.table import Table, as_text
from da4icl.report.wording import BLANK, METRIC_NAMES, gap, heading, number, p_value
from da4icl.study.finished import Run, runs
from da4icl.study.run_state import RESULTS

MOST_SHOWN = 8  # changes, and methods
MOST_ANSWERS = 20  # for each method
NO_RUN = "This study has no finished run yet. Run it first: `da4icl run`."


def _settings_of(run: Run) -> dict[str, Any]:
    """A run's settings, versions and pinned models, nested."""
    pins = {model["name"]: f"{model['revision'][:10]} {model['dtype']}" for model in run.record["models"]}
    return run.settings.model_dump(mode="json") | {"versions": run.record.get("versions", {}), "pinned": pins}


def _changed_settings(a: Run, b: Run) -> Changes:
    """What differs from one run's settings and input files to another's."""
    changes = setting_changes(_settings_of(a), _settings_of(b))
    old_files, new_files = a.record["input_checksums"], b.record["input_checksums"]
    if files := sorted(name for name in old_files | new_files if old_files.get(name) != new_files.get(name)):
        changes["input files"] = "as they were", f"{len(files)} added, removed or edited ({some(files, 3)})"
    return changes


# `da4icl runs`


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
            yield f"No result on {corpus}: every labelled transcript overlaps the training set."


def _details(run: Run, before: Run | None) -> Iterator[str]:
    """The lines under a run's heading."""
    if before:
        changes = list(change_lines(_changed_settings(before, run)))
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


# `da4icl compare`


class Comparison(NamedTuple):
    """What differs between an earlier run, A, and a later one, B."""

    a: Run
    b: Run
    settings: Changes
    differences: pd.DataFrame  # of each method's metrics
    changed: pd.DataFrame  # the queries whose answer is another
    notes: list[str]
    same: list[str]  # the methods whose every score and answer is as it was


def _named_run(name: str, history: Sequence[Run]) -> Run:
    """The run of this number, or else the results in this folder."""
    for run in history:
        if run.name == name:
            return run
    path = Path(name).expanduser()
    for folder in (path, path / RESULTS):
        if (folder / "run.json").is_file():
            return Run(folder, name)
    hint = f"This study's runs are {some((run.name for run in history), 20)}" if history else "There is no study here"
    raise StudyError(f"'{name}' is neither a run's number nor a folder of results. {hint}.")


def _two_runs(first: str | None, second: str | None) -> tuple[Run, Run]:
    history = runs()
    if not history and not (first and second):
        raise StudyError(NO_RUN)
    if not first and len(history) < 2:
        raise StudyError("This study has one run. Change something first, as in `da4icl run --config gamma=0.5`.")
    a = _named_run(first, history) if first else history[-2]
    b = _named_run(second, history) if second else history[-1]
    return a, b


def _folds(run: Run, side: Side) -> pd.DataFrame:
    """Each cross-validated transcript's fold in each of the run's repeats, which go by their seed."""
    rows = side.predictions.reindex(columns=[*KEYS, "seed", "fold"]).dropna().drop_duplicates()
    return rows[rows["seed"] < len(run.settings.repeats)]


def _people_moved(folds: pd.DataFrame) -> int:
    """How many people lie in another fold of one repeat. None do where the same folds have other numbers."""
    pairs = folds[["fold_a", "fold_b"]].drop_duplicates()
    if pairs["fold_a"].is_unique and pairs["fold_b"].is_unique:
        return 0
    return int(folds.loc[folds["fold_a"] != folds["fold_b"], "group"].nunique())


def _fold_notes(a: Run, b: Run, before: Side, after: Side) -> Iterator[str]:
    """How the runs' folds differ, which moves scores whatever else changed."""
    both = _folds(a, before).merge(_folds(b, after), on=[*KEYS, "seed"], suffixes=("_a", "_b"))
    both = both.merge(b.people[[*KEYS, "group"]], on=KEYS)
    if both.empty:
        return
    moved = [_people_moved(folds) for _, folds in both.groupby("seed")]
    if any(moved):
        count = str(moved[0]) if min(moved) == max(moved) else f"{min(moved)} to {max(moved)}"
        in_repeats = f", in each of {len(moved)} repeats" if len(moved) > 1 else ""
        remedy = "" if b.settings.redraw_folds else " `redraw_folds: true`, with several seeds, shows how much."
        yield (
            f"{count} of {both['group'].nunique()} people changed fold between A and B{in_repeats}. "
            f"That alone moves scores and figures.{remedy}"
        )
    if len(a.settings.repeats) != len(b.settings.repeats):
        yield (
            f"Repeats of the cross-validation: {len(a.settings.repeats)} in A, and {len(b.settings.repeats)} in B. "
            "Figures are means over the repeats, so that alone moves them."
        )


def _notes(a: Run, b: Run, before: Side, after: Side, queries: pd.DataFrame) -> Iterator[str]:
    """What the comparison leaves out, and what else a reader of it should know."""
    for letter, side, other in (("A", before, after), ("B", after, before)):
        others = set(other.predictions["method"])
        if alone := [name for name in side.predictions["method"].unique() if name not in others]:
            yield f"Only {letter} has {some(alone, 8)}."
        if lost := len(side.predictions.dropna(subset="label").drop_duplicates(KEYS)) - len(queries):
            yield f"Transcripts of {letter} that the other run lacks or relabels are left out: {lost}."
    texts = queries.merge(a.people, on=KEYS)
    if edited := int((texts["text_x"] != texts["text_y"]).sum()):
        yield f"Transcripts whose text differs between A and B: {edited}."
    if overlapping := int(queries["overlap"].sum()):
        yield f"The figures leave out the transcripts that overlap the training set of either run: {overlapping}."
    yield from _fold_notes(a, b, before, after)
    yield from caveats_of(*a.settings.methods, *b.settings.methods)
    yield from dict.fromkeys(run.note for run in (a, b) if run.note)


def _predicted(run: Run) -> str:
    """What a run predicts, in words that do not depend on the order of its labels."""
    return " or ".join(sorted(run.target.labels)) or run.target.column


def compare(first: str | None = None, second: str | None = None) -> Comparison:
    """Compares two runs, each given by its number or its folder. By default they are the last two."""
    a, b = _two_runs(first, second)
    of_a, of_b = _predicted(a), _predicted(b)
    if of_a != of_b:
        raise StudyError(f"{a.name} predicts {of_a}, and {b.name} {of_b}. Choose two that predict the same.")
    before, after = (Side(run.table("predictions"), run.target) for run in (a, b))
    if before.predictions[KEYS].drop_duplicates().merge(after.predictions[KEYS].drop_duplicates()).empty:
        raise StudyError(f"{a.name} and {b.name} have no transcript in common, by corpus and id. Choose two that do.")
    methods = [name for name in after.predictions["method"].unique() if name in set(before.predictions["method"])]
    queries = common_queries(before, after, b.people)
    overlapping_in_a = a.people[a.people["overlap"]].set_index(KEYS).index
    queries["overlap"] |= queries.set_index(KEYS).index.isin(overlapping_in_a)
    return Comparison(
        a,
        b,
        settings=_changed_settings(a, b),
        differences=metric_changes(before, after, queries[~queries["overlap"]], methods),
        changed=answer_changes(before, after),
        notes=list(_notes(a, b, before, after, queries)),
        same=[name for name in methods if is_unchanged(name, before, after)],
    )


def _difference_tables(comparison: Comparison) -> Iterator[Table]:
    for corpus, rows in comparison.differences.groupby("corpus", sort=False):
        title = f"On {corpus}: {rows['n'].iloc[0]} transcripts of {rows['n_participants'].iloc[0]} participants"
        table = Table("", title, ["Method", "Metric", "A", "B", "B minus A (95% interval)", "p, Holm"], left=2)
        table.notes.append(
            "Intervals are paired, over participants. Where no one's result differs, they show how far more people "
            "might. If you choose a setting by these figures, its score here is too high."
        )
        for row in rows.itertuples():
            if row.method in comparison.same:
                test = number(row.metric, row.difference, "+") + " (the same scores)", BLANK
            else:
                test = gap(row), p_value(row.p_holm)
            table.add(row.method, heading(row.metric), number(row.metric, row.a), number(row.metric, row.b), *test)
        yield table


def _answer(value: Any) -> str:
    if pd.isna(value):
        return BLANK
    return f"{value:.2f}" if isinstance(value, float) else str(value)


def _answer_tables(changed: pd.DataFrame, title: str) -> Iterator[Table]:
    for method, rows in changed.groupby("method", sort=False):
        table = Table("", f"{title}, under {method}: {len(rows)}", ["Corpus", "Id", "Truth", "A", "B"], left=5)
        if len(rows) > MOST_ANSWERS:
            table.notes.append(f"These are the first {MOST_ANSWERS}; --json lists all.")
        for row in rows.head(MOST_ANSWERS).itertuples():
            table.add(row.corpus, row.id, *map(_answer, (row.label, row.a, row.b)))
        yield table


def comparison_lines(comparison: Comparison) -> Iterator[str]:
    """What `da4icl compare` prints."""
    for letter, run in (("A", comparison.a), ("B", comparison.b)):
        name = f"run {run.name}" if run.name.isdecimal() else run.name
        yield f"{letter} is {name}, of {run.finished:%Y-%m-%d %H:%M}."
    yield "\nSettings that changed:" if comparison.settings else "\nNo setting changed."
    yield from (f"  {line}" for line in change_lines(comparison.settings, longest=200))
    yield ""
    yield from map(as_text, _difference_tables(comparison))
    if comparison.b.target.labels:
        title, nothing = (
            "Changes in the most common answer",
            "No transcript's most common answer over the repeats changed.",
        )
    else:
        title, nothing = "Estimates that moved most", "No estimate moved."
    yield from map(as_text, _answer_tables(comparison.changed, title))
    if comparison.changed.empty:
        yield nothing
    if comparison.same:
        yield f"The change had no effect at all on {some(comparison.same, 8)}."
    yield from comparison.notes


def comparison_json(comparison: Comparison) -> str:
    """What `da4icl compare --json` prints."""
    return json.dumps(
        {
            "a": comparison.a.name,
            "b": comparison.b.name,
            "settings": comparison.settings,
            "notes": comparison.notes,
            "same": comparison.same,
            "differences": json.loads(comparison.differences.to_json(orient="records")),
            "changed": json.loads(comparison.changed.to_json(orient="records")),
        }
    )
