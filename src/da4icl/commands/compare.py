"""`da4icl compare`: two runs side by side, from their stored predictions."""

import json
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd

from da4icl.commands.runs import NO_RUN, Changes, changed_settings, told
from da4icl.errors import StudyError, some
from da4icl.evaluation.changes import KEYS, Side, answer_changes, common_queries, is_unchanged, metric_changes
from da4icl.methods.abilities import caveats_of
from da4icl.pipeline.storage.history import Run, runs
from da4icl.pipeline.storage.results_folder import RESULTS
from da4icl.report.render.formats import as_text
from da4icl.report.render.table import BLANK, Table, p_value
from da4icl.report.wording import gap, heading, number

MOST_ANSWERS = 20  # for each method


class Comparison(NamedTuple):
    a: Run
    b: Run
    settings: Changes
    differences: pd.DataFrame
    changed: pd.DataFrame
    notes: list[str]
    same: list[str]  # the methods whose every score and answer is as it was


def _named(name: str, every: Sequence[Run]) -> Run:
    path = Path(name).expanduser()
    folders = (Run(folder, name) for folder in (path, path / RESULTS) if (folder / "run.json").is_file())
    if found := next((run for run in every if run.name == name), None) or next(folders, None):
        return found
    numbers = f"This study's runs are {some((run.name for run in every), 20)}" if every else "There is no study here"
    raise StudyError(f"'{name}' is neither a run's number nor a folder of results. {numbers}.")


def _pair(a: str | None, b: str | None) -> tuple[Run, Run]:
    every = runs()
    if not every and not (a and b):
        raise StudyError(NO_RUN)
    if not a and len(every) < 2:
        raise StudyError("This study has one run. Change something first, as in `da4icl run --config gamma=0.5`.")
    return _named(a, every) if a else every[-2], _named(b, every) if b else every[-1]


def _notes(a: Run, b: Run, sides: Sequence[Side], queries: pd.DataFrame) -> Iterator[str]:
    names = [dict.fromkeys(side.predictions["method"]) for side in sides]
    for letter, side, own, other in zip("AB", sides, names, names[::-1], strict=True):
        if alone := [name for name in own if name not in other]:
            yield f"Only {letter} has {some(alone, 8)}."
        if lost := len(side.predictions.dropna(subset="label").drop_duplicates(KEYS)) - len(queries):
            yield f"Left out are the queries of {letter} that the other run lacks or relabels: {lost}."
    texts = queries.merge(a.people, on=KEYS)
    if edited := int((texts["text_x"] != texts["text_y"]).sum()):
        yield f"Queries that have another text in B than in A: {edited}."
    if overlapping := int(queries["overlap"].sum()):
        yield f"Queries that overlap B's support set, and are counted here: {overlapping}."
    yield from dict.fromkeys(
        caveat for run in (a, b) for method in run.settings.methods for caveat in caveats_of(method)
    )
    yield from dict.fromkeys(run.record["note"] for run in (a, b) if run.record["note"])


def compare(first: str | None = None, second: str | None = None) -> Comparison:
    """Each is a run's number or a folder. By default the second is the last run, and the first the one before."""
    a, b = _pair(first, second)
    aims = [run.settings.quantity or " or ".join(sorted(run.settings.label_names)) for run in (a, b)]
    if aims[0] != aims[1]:
        raise StudyError(f"{a.name} predicts {aims[0]}, and {b.name} {aims[1]}. Choose two that predict the same.")
    before, after = (Side(run.table("predictions"), run.target) for run in (a, b))
    if before.predictions[KEYS].drop_duplicates().merge(after.predictions[KEYS].drop_duplicates()).empty:
        raise StudyError(f"{a.name} and {b.name} have no query in common, by corpus and id. Choose two that do.")
    methods = [name for name in after.predictions["method"].unique() if name in set(before.predictions["method"])]
    queries = common_queries(before, after, b.people)
    differences, notes = metric_changes(before, after, queries, methods), list(_notes(a, b, (before, after), queries))
    same = [name for name in methods if is_unchanged(name, before, after)]
    return Comparison(a, b, changed_settings(a, b), differences, answer_changes(before, after), notes, same)


def _answer(value: Any) -> str:
    return BLANK if pd.isna(value) else f"{value:.2f}" if isinstance(value, float) else str(value)


def _lines(found: Comparison) -> Iterator[str]:
    for letter, run in zip("AB", (found.a, found.b), strict=True):
        yield f"{letter} is {'run ' * run.name.isdecimal()}{run.name}, of {run.finished:%Y-%m-%d %H:%M}."
    yield "\nSettings that changed:" if found.settings else "\nNo setting changed."
    yield from (f"  {line}" for line in told(found.settings, 200))
    yield ""
    for corpus, rows in found.differences.groupby("corpus", sort=False):
        title = f"On {corpus}: {rows['n'].iloc[0]} transcripts of {rows['n_participants'].iloc[0]} participants"
        table = Table("", title, ["Method", "Metric", "A", "B", "B less A (95% interval)", "p, Holm"], left=2)
        table.notes.append(
            "Intervals are paired, over participants. Where no one's result differs, they show how far more people "
            "might. If you choose a setting by these figures, its score here is too high."
        )
        for row in rows.itertuples():
            figures = (number(row.metric, value) for value in (row.a, row.b))
            difference = number(row.metric, row.difference, "+") + " (the same scores)"
            tested = (difference, BLANK) if row.method in found.same else (gap(row), p_value(row.p_holm))
            table.add(row.method, heading(row.metric), *figures, *tested)
        yield as_text(table)
    what = "Estimates that moved most" if found.b.settings.quantity else "Who changed sides"
    for method, rows in found.changed.groupby("method", sort=False):
        table = Table("", f"{what}, under {method}: {len(rows)}", ["Corpus", "Id", "Truth", "A", "B"], left=5)
        table.notes += [f"These are the first {MOST_ANSWERS}; --json lists all."] * (len(rows) > MOST_ANSWERS)
        for row in rows.head(MOST_ANSWERS).itertuples():
            table.add(row.corpus, row.id, *map(_answer, (row.label, row.a, row.b)))
        yield as_text(table)
    yield from [
        "No one changed sides." if not found.b.settings.quantity else "No estimate moved."
    ] * found.changed.empty
    yield from [f"The change had no effect at all on {some(found.same, 8)}."] * bool(found.same)
    yield from found.notes


def shown(found: Comparison, as_json: bool) -> str:
    if not as_json:
        return "\n".join(_lines(found))
    frames = {name: json.loads(getattr(found, name).to_json(orient="records")) for name in ("differences", "changed")}
    plain = {name: getattr(found, name) for name in ("settings", "notes", "same")}
    return json.dumps({"a": found.a.name, "b": found.b.name} | plain | frames)
