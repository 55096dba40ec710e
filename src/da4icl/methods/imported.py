"""Another system's predictions, read from a table so that they get the same statistics."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence, Set
from dataclasses import replace
from pathlib import Path

from da4icl.corpus.columns import column_numbers
from da4icl.corpus.record import Cell, Row
from da4icl.corpus.table import Table, read_table
from da4icl.errors import StudyError, repeated, some, suggest
from da4icl.findings import Findings
from da4icl.methods.base import External, Needs
from da4icl.methods.task import ANY_SEED, Prepared, Score, Scored, Task
from da4icl.settings import UNREADABLE, label_key
from da4icl.settings.types import Name
from da4icl.target import NEGATIVE, NO_ANSWER, Classes, Target, Verdict

COLUMNS = ("id", "corpus", "method", "seed", "predicted", "margin", "probability")
SUREST = 1e-12  # keeps the log-odds of 0 and 1 finite


def _number(row: Row, column: str) -> float:
    try:
        number = float(row.cells[column])
    except ValueError:
        number = math.nan
    if not math.isfinite(number) or (column == "probability" and not 0 <= number <= 1):
        kind = "a number from 0 to 1" if column == "probability" else "a number"
        raise ValueError(f"the {column} '{row.cells[column]}' is not {kind}. Correct it, or remove the column.")
    return number


def _margin(row: Row, columns: Set[str]) -> float:
    if "margin" in columns:
        return _number(row, "margin")
    if "probability" in columns:
        chance = min(max(_number(row, "probability"), SUREST), 1 - SUREST)
        return math.log(chance / (1 - chance))
    return math.nan


def _verdict(row: Row, columns: Set[str], task: Task) -> Verdict:
    """What a row says, given the columns that the table fills. Its scores are NaN if the table has none."""
    target = task.target
    if not isinstance(target, Classes):
        return target.verdict(_number(row, "predicted"))
    scores = [_number(row, name) if name in columns else math.nan for name in target.score_columns]
    verdict = target.verdict(scores or _margin(row, columns))
    if "predicted" not in columns:
        return verdict
    for answer, spellings in (*zip(target.answers, task.spellings, strict=False), (NO_ANSWER, [UNREADABLE])):
        if label_key(row.cells["predicted"]) in spellings:
            return verdict._replace(answer=answer)
    raise ValueError(f"unknown label '{row.cells['predicted']}'. Add it to a label's `aliases`.")


def _lacking(columns: Set[str], target: Target) -> str | None:
    """What to tell someone whose table has too few columns to give predictions."""
    if target.is_binary:
        if columns & {"predicted", "margin", "probability"}:
            return None
        return "it has neither a `predicted` nor a `margin` or `probability` column. Add one."
    absent = [name for name in target.score_columns if name not in columns]
    if "predicted" not in columns and absent == target.score_columns:
        instead = f", or {', '.join(absent)}" if absent else ""
        return f"it has no `predicted` column. Add one{instead}."
    if absent and absent != target.score_columns:
        return f"it has scores for some classes only. Add {', '.join(absent)}."
    return None


def _method_rows(method: "Imported", task: Task) -> Table:
    """The table with only the method's rows, and with `meanings` only the columns that those fill."""
    columns = {name: (name,) for name in (*COLUMNS, *task.target.score_columns)}
    table = read_table(Path(method.path).expanduser(), columns)
    ids = {transcript.id for transcript in task.everyone}
    # An id may really begin with the quote that guards our own exports.
    rows = [row if row.id in ids and row.as_exported().id != row.id else row.as_exported() for row in table.rows]
    names = list(dict.fromkeys(row.cells.get("method", "") for row in rows))
    if method.method is not None:
        if method.method not in names:
            hint = suggest(method.method, names) if any(names) else "It has no `method` column."
            raise StudyError(f"{table.path}: no row is of the method '{method.method}'. {hint}")
        rows = [row for row in rows if row.cells.get("method") == method.method]
    elif len(names) > 1 and repeated(str([row.cells.get(key) for key in ("corpus", "id", "seed")]) for row in rows):
        raise StudyError(f"{table.path}: it has several methods: {some(names, 8)}. Choose one with `method`.")
    return table._replace(rows=rows, meanings={key for key in table.meanings if any(row.cells[key] for row in rows)})


def _in_one_notation(table: Table, task: Task, findings: Findings) -> Table:
    """The table with its numbers as Python writes them. A cell that holds none stays, for the message."""
    numeric = ["margin", "probability", *task.target.score_columns] if task.labels else ["predicted"]
    rows = table.rows
    for column in table.meanings.intersection(numeric):
        numbers = column_numbers(column, [Cell(row.cells[column], row.place) for row in rows], findings)
        rows = [
            row if number is None else row._replace(cells=row.cells | {column: repr(number)})
            for row, number in zip(rows, numbers, strict=True)
        ]
    return table._replace(rows=rows)


def _misnamed_columns(table: Table, scores: Sequence[Score]) -> Iterator[str]:
    """Errors about a table for two classes whose numbers seem to mean something else."""
    lowest, highest = min(score.margin for score in scores), max(score.margin for score in scores)
    are_percentages = 0 <= lowest < 10 and 80 < highest <= 100
    if table.meanings & {"predicted", "margin"} == {"margin"} and (are_percentages or 0 <= lowest <= highest <= 1):
        top = 100 if are_percentages else 1
        yield (
            f"{table.path}: every `margin` lies from 0 to {top}, and margins are cut at 0. If they are probabilities, "
            "name the column `probability`, which runs from 0 to 1. If they are margins, add a `predicted` column."
        )
    if {"predicted", "probability"} <= table.meanings and "margin" not in table.meanings:
        negatives = [score.margin for score in scores if score.answer == NEGATIVE]
        if negatives and min(negatives) > 0:
            yield (
                f"{table.path}: `probability` seems to be that of the predicted class. Give the first label's. If it "
                "is that already, and your threshold is above 0.5, add its log-odds as `margin`."
            )


def read_predictions(method: "Imported", task: Task, findings: Findings) -> list[Score]:
    """The table's scores. Every query needs a row for each of its seeds, which are numbered from 0 in their order."""
    table = _in_one_notation(_method_rows(method, task), task, findings)
    findings.error(*map(str, table.bad_rows))
    if problem := _lacking(table.meanings, task.target):
        findings.error(f"{table.path}: {problem}")
        return []
    seeds = sorted({row.get("seed") for row in table.rows}, key=lambda seed: (len(seed), seed))
    if len(seeds) > method.seeds:
        findings.error(f"{table.path}: it has {len(seeds)} seeds. Set `seeds: {len(seeds)}` on this method.")
    corpora_of = defaultdict(list)
    for query in task.queries:
        corpora_of[query.id].append(query.corpus)

    scores: dict[tuple[str, str, str], Score] = {}  # by corpus, id, and the seed as the table has it
    unused = 0
    for row in table.rows:
        corpora = [corpus for corpus in corpora_of.get(row.id, ()) if row.get("corpus") in ("", corpus)]
        if not corpora:
            unused += 1
            continue
        key = corpora[0], row.id, row.get("seed")
        try:
            if len(corpora) > 1:
                raise ValueError(f"'{row.id}' is in {' and '.join(corpora)}. Add a `corpus` column.")
            if key in scores:
                raise ValueError(f"duplicate id '{row.id}'. Remove one row, or add a `seed` column.")
            seed = seeds.index(row.get("seed")) if len(seeds) > 1 else ANY_SEED
            scores[key] = Score(corpora[0], row.id, seed, **_verdict(row, table.meanings, task)._asdict())
        except ValueError as error:
            findings.error(f"{row.place}: {error}")

    missing = [
        f"{query.corpus}/{query.id}"
        for query in task.queries
        if any((query.corpus, query.id, seed) not in scores for seed in seeds or [""])
    ]
    if missing:
        findings.error(f"{table.path}: no prediction, or not one for each seed, for {some(missing)}. Add them.")
    if unused:
        findings.leave_out(f"{table.path}: {unused} rows for ids that are not scored in this study.")
    return list(scores.values())


class Imported(External):
    """Another system's predictions, from a table.

    The table has `id`, and one of `predicted`, `margin` (positive above 0) and `probability` (of the first label). It
    may also have `corpus` and `seed`. Calibration and blends also need out-of-fold margins for the training set.
    """

    path: Name
    """A table of another system's predictions."""
    method: Name | None = None
    """Picks the rows of a table that has several methods."""

    @property
    def needs(self) -> Needs:
        return Needs(seeds=True)

    @property
    def files(self) -> list[str]:
        return [self.path]

    def score(self, task: Task, prepared: Prepared) -> Scored:
        # Validation has seen to it that each row is for one transcript; here the task may be a fold, with fewer.
        findings = Findings()
        scores = read_predictions(self, task, findings)
        findings.stop_on_errors()
        return Scored(scores)

    def check(self, task: Task, held_out: bool, findings: Findings) -> None:
        wanted = task.everyone if held_out else task.queries
        scores = read_predictions(self, replace(task, queries=wanted), findings)
        if scores and task.target.is_binary:
            findings.error(*_misnamed_columns(_method_rows(self, task), scores))
        if held_out and (len(scores) < len(wanted) or any(math.isnan(score.margin) for score in scores)):
            findings.error(
                f"{self.path}: to be calibrated or blended, it needs a `margin` or scores for each query and an "
                "out-of-fold one for each training transcript. Add them, or import it as it is."
            )

    def description(self, target: Target) -> str:
        return "predictions imported from another system"
