"""Another system's predictions, read from a table so that they get the same statistics."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence, Set
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from da4icl.corpus.notation import column_numbers
from da4icl.corpus.problems import Findings
from da4icl.corpus.record import Claim
from da4icl.errors import StudyError, repeated, some, suggest
from da4icl.forwards import score as score
from da4icl.methods.base import Method
from da4icl.methods.task import ANY_SEED, NEGATIVE, NO_ANSWER, Prepared, Score, Scored, Task
from da4icl.settings import UNREADABLE, Anchoring, label_key
from da4icl.settings.types import Name
from da4icl.target import Verdict

if TYPE_CHECKING:
    from da4icl.corpus.tables import Row, Table

COLUMNS = ("id", "corpus", "method", "seed", "predicted", "margin", "probability")
SUREST = 1e-12  # keeps the log-odds of 0 and 1 finite


def _number(row: "Row", column: str) -> float:
    try:
        number = float(row.cells[column])
    except ValueError:
        number = math.nan
    if not math.isfinite(number) or (column == "probability" and not 0 <= number <= 1):
        kind = "a number from 0 to 1" if column == "probability" else "a number"
        raise ValueError(f"the {column} '{row.cells[column]}' is not {kind}. Correct it, or remove the column.")
    return number


def _margin(row: "Row", given: Set[str]) -> float:
    if "probability" in given and "margin" not in given:
        chance = min(max(_number(row, "probability"), SUREST), 1 - SUREST)
        return math.log(chance / (1 - chance))
    return _number(row, "margin") if "margin" in given else math.nan


def _verdict(row: "Row", given: Set[str], task: Task) -> Verdict:
    """Its scores are NaN if the table has none."""
    if task.quantity:
        return task.target.verdict(_number(row, "predicted"))
    scores = [_number(row, name) if name in given else math.nan for name in task.target.score_columns]
    verdict = task.target.verdict(scores or _margin(row, given))
    if "predicted" not in given:
        return verdict
    for answer, accepted in (*enumerate(reversed(task.spellings)), (NO_ANSWER, [UNREADABLE])):
        if label_key(row.cells["predicted"]) in accepted:
            return verdict._replace(answer=answer)
    raise ValueError(f"unknown label '{row.cells['predicted']}'. Add it to a label's `aliases`.")


def _lacking(given: Set[str], task: Task) -> str | None:
    if task.target.is_binary:
        usable = given & {"predicted", "margin", "probability"}
        return None if usable else "it has neither a `predicted` nor a `margin` or `probability` column. Add one."
    columns = task.target.score_columns
    absent = [name for name in columns if name not in given]
    if "predicted" not in given and len(absent) == len(columns):
        return "it has no `predicted` column. Add one" + f", or {', '.join(columns)}" * bool(columns) + "."
    return f"it has scores for some classes only. Add {', '.join(absent)}." if 0 < len(absent) < len(columns) else None


def _own_rows(method: "Imported", task: Task, findings: Findings) -> "Table":
    """With `meanings` only the columns that those rows fill."""
    from da4icl.corpus.tables import read_table

    columns = {name: (name,) for name in (*COLUMNS, *task.target.score_columns)}
    table, ids = read_table(Path(method.path).expanduser(), columns, findings), {t.id for t in task.everyone}
    rows = [row.as_exported() for row in table.rows]
    rows = [old if old.id != row.id and old.id in ids else row for old, row in zip(table.rows, rows, strict=True)]
    names = list(dict.fromkeys(row.cells.get("method", "") for row in rows))
    if method.method is not None and method.method not in names:
        found = suggest(method.method, names) if any(names) else "It has no `method` column."
        raise StudyError(f"{table.path}: no row is of the method '{method.method}'. {found}")
    rows = [row for row in rows if method.method in (None, row.cells.get("method"))]
    if (
        method.method is None
        and len(names) > 1
        and repeated(str([row.cells.get(k) for k in ("corpus", "id", "seed")]) for row in rows)
    ):
        raise StudyError(f"{table.path}: it has several methods: {some(names, 8)}. Choose one with `method`.")
    return table._replace(rows=rows, meanings={key for key in table.meanings if any(row.cells[key] for row in rows)})


def _in_one_notation(table: "Table", task: Task, findings: Findings) -> "Table":
    """The table with its numbers as Python writes them. A cell that holds none stays, for the message."""
    numeric = ["predicted"] if task.quantity else ["margin", "probability", *task.target.score_columns]
    rows = table.rows
    for column in table.meanings.intersection(numeric):
        numbers = column_numbers(column, [Claim(row.cells[column], row.place) for row in rows], findings)
        rows = [
            row if number is None else row._replace(cells=row.cells | {column: repr(number)})
            for row, number in zip(rows, numbers, strict=True)
        ]
    return table._replace(rows=rows)


def _doubts(table: "Table", scores: Sequence[Score]) -> Iterator[str]:
    if table.meanings & {"predicted", "margin"} == {"margin"} and all(0 <= score.margin <= 1 for score in scores):
        yield (
            f"{table.path}: every `margin` lies from 0 to 1, and margins are cut at 0. If they are probabilities, name "
            "the column `probability`, which is cut at 0.5."
        )
    if {"predicted", "probability"} <= table.meanings and "margin" not in table.meanings:
        negatives = [score.margin for score in scores if score.answer == NEGATIVE]
        if negatives and min(negatives) > 0:
            yield f"{table.path}: `probability` seems to be that of the predicted class. Give the first label's."


def read_predictions(method: "Imported", task: Task, findings: Findings) -> list[Score]:
    """Every query needs a row for every seed of the table. Its seeds are numbered from 0 in their order."""
    table = _in_one_notation(_own_rows(method, task, findings), task, findings)
    errors, queries = findings.errors, task.queries
    errors += table.bad_rows
    if problem := _lacking(table.meanings, task):
        errors.append(f"{table.path}: {problem}")
        return []
    runs = sorted({row.get("seed") for row in table.rows}, key=lambda seed: (len(seed), seed))
    if len(runs) > method.seeds:
        errors.append(f"{table.path}: it has {len(runs)} seeds. Set `seeds: {len(runs)}` on this method.")
    corpora = defaultdict(list)
    for query in queries:
        corpora[query.id].append(query.corpus)

    scores, unused = dict[tuple[str, str, str], Score](), 0
    for row in table.rows:
        named = [corpus for corpus in corpora.get(row.id, ()) if row.get("corpus") in ("", corpus)]
        try:
            if len(named) > 1:
                raise ValueError(f"'{row.id}' is in {' and '.join(named)}. Add a `corpus` column.")
            if not named:
                unused += 1
            elif (key := (named[0], row.id, row.get("seed"))) in scores:
                raise ValueError(f"duplicate id '{row.id}'. Remove one row, or add a `seed` column.")
            else:
                seed = runs.index(key[2]) if len(runs) > 1 else ANY_SEED
                scores[key] = Score(*key[:2], seed, **_verdict(row, table.meanings, task)._asdict())
        except ValueError as error:
            errors.append(f"{row.place}: {error}")
    missing = [
        f"{q.corpus}/{q.id}" for q in queries if any((q.corpus, q.id, run) not in scores for run in runs or [""])
    ]
    if missing:
        errors.append(f"{table.path}: no prediction, or not one for each seed, for {some(missing)}. Add them.")
    if unused:
        findings.left_out.append(f"{table.path}: {unused} rows for ids that are not queries of this study.")
    findings.warnings += _doubts(table, list(scores.values())) if scores and task.target.is_binary else ()
    return list(scores.values())


class Imported(Method):
    is_external = estimates_numbers = True

    path: Name
    """A table of another system's predictions."""
    method: Name | None = None
    """Picks the rows of a table that has several methods."""

    def score(self, task: Task, prepared: Prepared) -> Scored:
        """Validation has seen to it that each row is for one transcript; here the task may be a fold, with fewer."""
        findings = Findings()
        scores = read_predictions(self, task, findings)
        findings.stop_on_errors()
        return Scored(scores)

    @property
    def files(self) -> list[str]:
        return [self.path]

    @property
    def depends_on_seed(self) -> bool:
        return True

    @property
    def least_per_class(self) -> int:
        return 0

    def check(self, task: Task, held_out: bool, findings: Findings) -> None:
        wanted = task.everyone if held_out else task.queries
        scores = read_predictions(self, replace(task, queries=wanted), findings)
        if held_out and (len(scores) < len(wanted) or any(math.isnan(score.margin) for score in scores)):
            findings.errors.append(
                f"{self.path}: to be calibrated or blended, it needs a `margin` or scores for each query and an "
                "out-of-fold one for each support transcript. Add them, or import it as it is."
            )

    def description(self, is_number: bool) -> str:
        return "predictions imported from another system"

    def paper_role(self, defaults: Anchoring) -> str:
        return self.name.casefold()
