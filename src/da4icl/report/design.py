"""What may be said of how a study's figures came about. The page, the summary and the methods paragraph share it."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

import pandas as pd

from da4icl.report.results import Results, View
from da4icl.report.wording import first_few

MOST_NAMES = 8


def knows_participant(transcripts: pd.DataFrame) -> pd.Series:
    """For each transcript, whether a column or an id such as 001-2 says whose it is."""
    return transcripts["named_participant"] | (transcripts["participant"] != transcripts["id"])


def fitted_here(results: Results) -> str:
    """Words for the rows whose scores this study made."""
    if not results.imported:
        return "the methods"
    own = [name for name in results.methods if name not in results.imported]
    return first_few(["the baselines", *own], MOST_NAMES)


def imported_scores(results: Results) -> Iterator[str]:
    """A sentence on the methods whose scores were made elsewhere, if there are any."""
    if results.imported:
        names = first_few(results.imported, MOST_NAMES)
        yield f"Scores were imported for {names}, and this study does not show what data those were fitted on."


def overlap_note(results: Results, view: View) -> Iterator[str]:
    """A sentence for a table whose figures count queries that overlap the support set."""
    if view not in results.headline_views:
        yield "These figures count transcripts that overlap the support set, and can be too high."


def means_over(results: Results, views: Sequence[View], methods: Sequence[str], repeats: str) -> Iterator[str]:
    """A sentence on over how many seeds each method's figures are means, if any is. `repeats` is a word for those."""
    names_by_count = defaultdict(list)
    for name in methods:
        names_by_count[max(results.repeat_count(view, name) for view in views)].append(name)
    counts = sorted(names_by_count, reverse=True)
    if counts == [1]:
        return
    if len(counts) == 1:
        yield f"Figures are means over {counts[0]} {repeats}."
        return
    clauses = []
    for count in counts:
        basis = f"means over {count} {repeats}" if count > 1 else "from a single run"
        clauses.append(f"{basis} for {first_few(names_by_count[count], MOST_NAMES)}")
    yield f"Figures are {'; '.join(clauses)}."
