"""For `explain`: a query's score, covariates and measures beside other people's, and the whole explanation as text."""

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from da4icl.config.study import Settings
from da4icl.corpus.overlap import person
from da4icl.corpus.rows import measurements
from da4icl.errors import some
from da4icl.evaluation.sample import KEYS, score_table
from da4icl.measures.word_lists import measures_of
from da4icl.methods.task import as_transcript
from da4icl.report.table import Table, as_text
from da4icl.report.wording import BLANK, capitalised, column_title, listed
from da4icl.study.results_folder import read_table
from da4icl.study.run_state import RESULTS
from da4icl.target import Target

BANDS = 3  # of a number, which stand in for classes
ANCHOR_MARK = "⚓"
MOST_INFLUENCES = 5
SENTENCE_LETTERS = 200

Query = tuple[str, str]  # a corpus and an id
Row = Mapping[str, Any]  # of transcripts.parquet
Explanation = dict[str, Any]  # what --json prints, or a part of it; its keys depend on the method and the target


# The speaker beside the others


class Outcome(NamedTuple):
    """What one method made of a query, over all its seeds."""

    score: float | None  # as in the report and in scores.csv; imported answers may come without one
    answers: dict[str, int]  # how many seeds gave each, the commonest first; a number has none
    repeats: int


Outcomes = Mapping[Query, Outcome]


def overall(method: str, target: Target) -> Outcomes:
    predictions = read_table("predictions")
    predictions = predictions[predictions["method"] == method]
    scores = score_table(predictions, target).set_index(KEYS)["score"]
    outcomes = {}
    for query, rows in predictions.groupby(KEYS):
        score = float(scores[query])
        answers = rows["predicted"].value_counts().to_dict() if target.labels else {}
        outcomes[query] = Outcome(score if math.isfinite(score) else None, answers, len(rows))
    return outcomes


class _Column(NamedTuple):
    """One thing that may be known of each transcript."""

    kind: str  # score, covariate or measure
    name: str
    title: str
    decimals: int
    values: Mapping[Query, float | str]


def _covariate_title(name: str) -> str:
    """A covariate's name at the head of a row or a column."""
    return capitalised(column_title(name))


def _key(row: Row) -> Query:
    return row["corpus"], row["id"]


def _groups(target: Target, truths: Mapping[Query, Any]) -> dict[str, list[Query]]:
    """The transcripts of each class, or of each band of a number."""
    if target.labels:
        return {label: [query for query in truths if truths[query] == label] for label in target.labels}
    values = pd.Series(list(truths.values()), dtype=float)
    queries = list(truths)
    band_of = (values.rank(method="min") - 1) * BANDS // len(values)  # so that equal values share a band
    groups = {}
    for _, band in values.groupby(band_of):
        ends = " to ".join(dict.fromkeys([f"{band.min():g}", f"{band.max():g}"]))
        groups[f"{column_title(target.column)} {ends}"] = [queries[number] for number in band.index]
    return groups


def _scores(target: Target, outcome: Outcome | None) -> dict[str, float]:
    """A query's score by its title, if it has one."""
    if outcome is None or outcome.score is None:
        return {}
    if not target.labels:
        return {f"Estimated {column_title(target.column)}": outcome.score}
    return {f"Score for {some(target.labels[:-1], 3)}": outcome.score}


def _by_name(known: Mapping[Query, Mapping[str, float | str]], name: str) -> dict[Query, float | str]:
    return {query: values[name] for query, values in known.items() if name in values}


def _measure_columns(settings: Settings) -> Iterator[_Column]:
    table = read_table("measures").set_index(["corpus", "id"])
    for name, measure in measures_of(settings.vocabulary).items():
        if name in table:
            yield _Column("measure", name, measure.title, measure.decimals, table[name].dropna().to_dict())


def _columns(query: Query, rows: Sequence[Row], outcomes: Outcomes, settings: Settings) -> list[_Column]:
    """The scores and the covariates that the query has."""
    scores = {other: _scores(settings.prediction_target, outcomes[other]) for other in outcomes}
    covariates = {_key(row): measurements(row) for row in rows}
    columns = [_Column("score", title, title, 2, _by_name(scores, title)) for title in scores[query]]
    for name in covariates[query]:
        if name != settings.quantity:
            values = _by_name(covariates, name)
            is_whole = all(isinstance(value, str) or float(value).is_integer() for value in values.values())
            columns.append(_Column("covariate", name, _covariate_title(name), 0 if is_whole else 2, values))
    return columns


def _range(value: float | str, others: Sequence[float | str]) -> Explanation:
    """A group's lowest, median and highest value; or for a category, how many have the same one as the person."""
    if isinstance(value, str):
        return {"n": len(others), "same": sum(other == value for other in others)}
    numbers = [other for other in others if not isinstance(other, str)]  # another corpus may hold words here
    if not numbers:
        return {"n": 0}
    return {"n": len(numbers), "low": min(numbers), "median": float(np.median(numbers)), "high": max(numbers)}


def _figure(column: _Column, query: Query, groups: Mapping[str, Sequence[Query]]) -> Explanation:
    """One thing that is known of the person, beside the range of each group that has it."""
    value = column.values[query]
    ranges = {
        name: _range(value, [column.values[other] for other in others if other in column.values])
        for name, others in groups.items()
    }
    return {
        "kind": column.kind,
        "name": column.name,
        "title": column.title,
        "decimals": column.decimals,
        "value": value,
        "ranges": {name: of_group for name, of_group in ranges.items() if of_group["n"]},
    }


def truth_of(row: Row, settings: Settings) -> str | float | None:
    """A transcript's label or value, if it is known."""
    return settings.prediction_target.truth_of(as_transcript(row, settings.quantity))


def _others(corpus: str, strangers: Sequence[Row], settings: Settings) -> tuple[str, dict[str, list[Query]]]:
    """The corpus to compare with, and its groups: the query's own if it has two groups, and else the support corpus."""
    for name in (corpus, settings.support):
        truths = {_key(row): truth_of(row, settings) for row in strangers if row["corpus"] == name}
        known = {query: truth for query, truth in truths.items() if truth is not None}
        groups = {group: queries for group, queries in _groups(settings.prediction_target, known).items() if queries}
        if len(groups) > 1:
            break
    return name, groups


def _visit(row: Row, outcome: Outcome | None, settings: Settings) -> Explanation:
    """Another transcript of the same speaker. One that was only learned from has no prediction."""
    return {
        "corpus": row["corpus"],
        "id": row["id"],
        "visit": row["visit"],
        "label": truth_of(row, settings),
        "predicted": next(iter(outcome.answers), outcome.score) if outcome else None,
        "scores": _scores(settings.prediction_target, outcome),
        "covariates": measurements(row),
    }


def describe_person(row: Row, rows: Sequence[Row], outcomes: Outcomes, settings: Settings) -> Explanation:
    """The speaker of one of the `rows`, which are all corpora's."""
    query = _key(row)
    speaker = person(row)
    visits = [other for other in rows if person(other) == speaker and other is not row]
    strangers = [other for other in rows if person(other) != speaker]
    compared_with, groups = _others(row["corpus"], strangers, settings)
    has_measures = (RESULTS / "measures.csv").exists()  # a run by an earlier release has none
    columns = [*_columns(query, rows, outcomes, settings), *(_measure_columns(settings) if has_measures else ())]
    return {
        "participant": row["participant"],
        "visit": row["visit"],
        "compared_with": compared_with,
        "groups": {name: len(queries) for name, queries in groups.items()},
        "figures": [_figure(column, query, groups) for column in columns if query in column.values],
        "has_measures": has_measures,
        "other_visits": [_visit(other, outcomes.get(_key(other)), settings) for other in visits],
    }


# The explanation as text


def _prompt_lines(shown: Explanation, title: str) -> Iterator[str]:
    for demo in shown["demos"]:
        sub_demos = f"  sub-demos: {', '.join(demo['sub_demos'])}" if demo.get("sub_demos") else ""
        yield f"  {demo['id']}  {demo['label']}  {demo['criterion']:<17}{sub_demos}".rstrip()
    marks = f", with {ANCHOR_MARK} after each anchor" if shown["demos"] else ""
    yield f"\n{title}{marks}:\n\n{shown['prompt']}\n"


def _how_it_was_scored(explained: Explanation) -> Iterator[str]:
    if "members" in explained:
        for number, member in enumerate(explained["members"], 1):
            yield from _prompt_lines(member, f"The prompt of member {number} of {len(explained['members'])}")
    elif vector := explained.get("task_vector"):
        yield from _prompt_lines(vector, f"The task vector's prompt, which ends on {vector['pseudo_query']}")
        title = "The query's prompt, whose last token gets that vector at layer {layer} with a strength of {strength:g}"
        yield from _prompt_lines(explained, title.format(**vector))
    elif "demos" in explained:
        yield from _prompt_lines(explained, "The prompt")
        if "block_scores" in explained:
            yield f"The score is the mean of {len(explained['block_scores'])} layers' regressions. --json lists all."
    elif "parts" in explained:
        for part in explained["parts"]:
            if "target" in explained:
                yield f"  {part['method']}: estimate {part['margin']:.2f}"
            else:
                yield f"  {part['method']}: margin {part['margin']:+.4f}, before it is standardised"
    else:
        yield "This method's score does not come from a prompt with demos, so none is shown."


def _outcome(explained: Explanation) -> Iterator[str]:
    label, predicted = explained["label"], explained["predicted"]
    if "target" in explained:
        truth = "not known" if label is None else f"{label:g}"
        yield f"True {explained['target']} {truth}, estimated {predicted:.2f}"
        return
    positive, negative, *more = explained["labels"]
    if "generated" in explained:
        yield f"The model wrote {explained['generated']!r}"
    yield f"True label {label or 'not known'}, predicted {predicted}"
    if "scores" in explained:
        yield "Scores: " + ", ".join(f"{name} {value:+.4f}" for name, value in explained["scores"].items())
        yield f"Margin {explained['margin']:.4f} (the best score minus the second best)"
    elif explained["margin"] is not None:
        threshold = "0" if explained["threshold"] is None else f"{explained['threshold']:+.4f}"
        yield f"Margin {explained['margin']:+.4f} (above {threshold} favours {positive}, below {threshold} {negative})"
    if explained["probability"] is not None:
        yield f"Probability of {predicted if more else positive} {explained['probability']:.3f}"
    if explained["label_mass"] is not None:
        yield f"Label mass {explained['label_mass']:.3f}"


def _overall(explained: Explanation) -> Iterator[str]:
    """The figures that the report has for this query."""
    score, answers, repeats = explained["score"], explained["answers"], explained["repeats"]
    if score is not None and answers:
        *others, last = explained["labels"]
        mean = f", the mean of {repeats} repeats" if repeats > 1 else ""
        yield f"Score {score:+z.2f}{mean}. Above 0 it points to {' or '.join(others)}, and below 0 to {last}."
    elif score is not None and repeats > 1:
        yield f"Estimate {score:z.2f}, the mean of {repeats} repeats."
    if len(answers) > 1:
        yield f"The answer was {listed(f'{answer} in {count}' for answer, count in answers.items())} of the repeats."


def _cell(value: float | str | None, decimals: int | None = None) -> str:
    if value is None or isinstance(value, str):
        return value or BLANK
    return f"{round(value, 2):zg}" if decimals is None else f"{value:z.{decimals}f}"


def _range_cell(of_group: Explanation | None, decimals: int) -> str:
    if not of_group:
        return BLANK
    if "same" in of_group:
        return f"{of_group['same']} of {of_group['n']} the same"
    low, high = _cell(of_group["low"], decimals), _cell(of_group["high"], decimals)
    return f"{_cell(round(of_group['median'], max(decimals, 1)), decimals or None)} ({low} to {high})"


def _within(figure: Explanation) -> str:
    """The groups in whose range the value lies. It is empty where that is all of them, which tells nothing."""
    value, ranges = figure["value"], figure["ranges"]
    if isinstance(value, str):
        return ""
    names = [name for name, of_group in ranges.items() if of_group["low"] <= value <= of_group["high"]]
    return "" if len(names) == len(ranges) else ", ".join(names) or "none"


def _beside_the_others(speaker: Explanation) -> str:
    groups = speaker["groups"]
    header = ["", "This one", *(f"{name} (n = {count})" for name, count in groups.items()), "In the range of only"]
    title = f"\nCompared with the other people in {speaker['compared_with']}: median (lowest to highest)"
    table = Table("", title, header)
    for figure in speaker["figures"]:
        ranges = (_range_cell(figure["ranges"].get(name), figure["decimals"]) for name in groups)
        table.add(figure["title"], _cell(figure["value"], figure["decimals"]), *ranges, _within(figure))
    table.notes.append("These ranges are not clinical norms. With few people, it is common to lie outside them.")
    if speaker["has_measures"]:
        table.notes.append("Repetitions, fillers, pauses and word lists are counted per 100 words.")
    else:
        table.notes.append("This run has no measures of speech. `da4icl run` adds them, and repeats no model work.")
    return as_text(table.trimmed()).rstrip()


def _other_visits(participant: str, visits: Sequence[Explanation]) -> str:
    scores = list(dict.fromkeys(title for visit in visits for title in visit["scores"]))
    covariates = [name for name in ("age", "mmse") if any(name in visit["covariates"] for visit in visits)]
    header = ["Transcript", "Visit", "True", "Predicted", *scores, *map(_covariate_title, covariates)]
    table = Table("", f"\nOther visits of {participant}", header)
    for visit in visits:
        table.add(
            f"{visit['corpus']}/{visit['id']}",
            _cell(visit["visit"]),
            _cell(visit["label"]),
            "not scored" if visit["predicted"] is None else _cell(visit["predicted"]),
            *(_cell(visit["scores"].get(title), 2) for title in scores),
            *(_cell(visit["covariates"].get(name)) for name in covariates),
        )
    return as_text(table.trimmed()).rstrip()


def _strongest(kind: str, influences: Sequence[tuple[str, float]]) -> Iterator[str]:
    """The few of these things that matter most, the strongest first, and a bound on the others."""
    ranked = sorted(influences, key=lambda pair: -abs(pair[1]))
    if ranked:
        yield f"The {kind} that matter most:" if len(ranked) > MOST_INFLUENCES else f"The {kind}:"
    for name, change in ranked[:MOST_INFLUENCES]:
        yield f"  {change:+z.4f}  {name}"
    if rest := ranked[MOST_INFLUENCES:]:
        yield f"  None of the other {len(rest)} changes it by more than {abs(rest[0][1]):.4f}. --json lists all."


def _shortened(sentence: str) -> str:
    return f"{sentence[:SENTENCE_LETTERS]}..." if len(sentence) > SENTENCE_LETTERS else sentence


def _influences(explained: Explanation) -> Iterator[str]:
    if "target" in explained:
        yield "\nHow the estimate changes when one thing is left out."
    else:
        margin = f"the margin of {explained['influence_on']}"
        yield f"\nHow {margin} changes when one thing is left out. A value below 0 means that it supported the answer."
    sentences = [(_shortened(entry["sentence"]), entry["influence"]) for entry in explained["sentence_influence"]]
    demos = [(f"demo {demo['id']} ({demo['label']})", demo["influence"]) for demo in explained["demo_influence"]]
    yield from _strongest("sentences", sentences)
    yield from _strongest("demos", demos)


def explanation_lines(explained: Explanation) -> Iterator[str]:
    """How the query was scored and with what outcome, the person beside the others, and any influences."""
    yield "{corpus}/{id}, by {method}".format(**explained)
    if explained["note"]:
        yield explained["note"]
    yield from _overall(explained)
    where = [f"repeat {explained['seed']}"] if explained["repeats"] > 1 else []
    where += [] if explained["fold"] is None else [f"held-out fold {explained['fold']}"]
    yield f"\nIn {', '.join(where)}:" if where else ""
    yield from _how_it_was_scored(explained)
    yield from _outcome(explained)
    if speaker := explained.get("person"):
        yield _beside_the_others(speaker)
        if speaker["other_visits"]:
            yield _other_visits(speaker["participant"], speaker["other_visits"])
    if "influence_on" in explained:
        yield from _influences(explained)
