"""What did it hear? The measures and the single words that differ, and those that the lead method's score follows."""

from collections.abc import Iterator, Sequence
from functools import singledispatch

import pandas as pd

from da4icl.evaluation.significance import ALPHA
from da4icl.report.render.exhibit import Exhibit, Paragraph, Section
from da4icl.report.results import Results, View
from da4icl.report.sections import heard_plots
from da4icl.report.sections.confounding import Wording, against_the_best, figure_of
from da4icl.report.table_rows import ConfoundRow, rows_of
from da4icl.report.wording import column_title, counted, listed, number, uncapitalised
from da4icl.settings.defaults import FEW_WORDS, TIMING
from da4icl.target import Quantity, Target

TITLE = "What did it hear?"
SHORTCUTS = {FEW_WORDS: "five words", TIMING: "the times of speech and silence"}  # by row, all that it reads
MOST_NAMED = 5
MOST_FOLLOWED = 2
FOLLOWED = 0.3  # the smallest correlation that is named
EITHER = "That may be the condition, or the way in which people were tested."


def section(results: Results) -> Section:
    opening = []
    for corpus in results.heard_corpora:
        view = results.headline_view(corpus)
        shortcuts = dict(shortcuts_in(results, view)) if view else {}
        sentences = [wording.text for wording in shortcuts.values()]
        if FEW_WORDS not in shortcuts:
            sentences.append(results.said_of(corpus, _on_words(results, corpus)))
        if shortcuts:
            sentences.append(EITHER)
        sentences += _strongest_word(results, corpus)
        opening.append(Paragraph(" ".join(sentences)))
        opening.append(Paragraph(" ".join(_on_measures(results, corpus))))
    exhibits = [Exhibit(plot=plot) for plot in heard_plots.plots(results)]
    return Section("heard", TITLE, exhibits, [paragraph for paragraph in opening if paragraph.text])


# Which way an effect goes


@singledispatch
def _side(target: Target, row: pd.Series, more: str) -> str:
    """Who has more of a word or a measure, as in "more in AD". `more` is that first word."""
    higher, lower = (row["class"], row["against"]) if row["effect"] > 0.5 else (row["against"], row["class"])
    return f"{more} in {higher}" if target.is_binary else f"{more} in {higher} than {lower}"


@_side.register
def _side_of_a_number(target: Quantity, row: pd.Series, more: str) -> str:
    return f"{more} with a {'higher' if row['effect'] > 0 else 'lower'} {column_title(target.column)}"


@singledispatch
def _strength(target: Target, row: pd.Series) -> str:
    """An effect's size, whichever way it goes."""
    area = f"an AUROC of {number('auroc', max(row['effect'], 1 - row['effect']))}"
    return area if target.is_binary else f"{area} for {row['class']} against {row['against']}"


@_strength.register
def _strength_for_a_number(target: Quantity, row: pd.Series) -> str:
    return f"a correlation of {row['effect']:+.2f}"


def _by_side(results: Results, rows: pd.DataFrame, names: Sequence[str], more: str) -> str:
    """The first names, gathered by who has more of them. Each belongs to a row, and the strongest come first."""
    names_by_side: dict[str, list[str]] = {}
    for name, (_, row) in zip(names[:MOST_NAMED], rows.iterrows(), strict=False):
        names_by_side.setdefault(_side(results.target, row, more), []).append(name)
    groups = [f"{listed(names)} ({side})" for side, names in names_by_side.items()]
    if len(names) > MOST_NAMED:
        groups.append(f"and {len(names) - MOST_NAMED} more")
    return "; ".join(groups)


# Words and measures


def _clear_words(results: Results, corpus: str) -> str:
    """The words that differ beyond chance, or only their number if the report may have no details."""
    rows = results.word_effects[results.word_effects["corpus"] == corpus]
    rows = rows[rows["p_corrected"] < ALPHA].drop_duplicates("word")
    if rows.empty:
        return ""
    if not results.settings.report.details:
        return f"{len(rows)}, which words.csv names"
    return _by_side(results, rows, [f"“{word}”" for word in rows["word"]], "more")


def _clear_measures(results: Results, corpus: str, only_times: bool = False) -> str:
    """The measures that differ beyond chance."""
    measures = results.measure_table
    rows = results.measure_effects[results.measure_effects["corpus"] == corpus]
    rows = rows[rows["p_holm"] < ALPHA].sort_values("p", kind="stable").drop_duplicates("measure")
    if only_times:
        rows = rows.loc[[name for name in rows.index if not measures[rows.loc[name, "measure"]].needs_words]]
    return _by_side(results, rows, [uncapitalised(measures[name].title) for name in rows["measure"]], "higher")


def _on_words(results: Results, corpus: str) -> str:
    differs = results.words.differs
    if not (results.word_effects["corpus"] == corpus).any():
        return "there are too few people to test single words."
    if words := _clear_words(results, corpus):
        return f"words whose rate {differs} beyond chance: {words}."
    return f"no single word's rate {differs} beyond chance."


def _strongest_word(results: Results, corpus: str) -> Iterator[str]:
    tried = results.word_effects["word"][results.word_effects["corpus"] == corpus].nunique()
    for _, row in heard_plots.strongest_words(results, corpus).head(1).iterrows():
        strength = _strength(results.target, row)
        yield f"The best of {counted(tried, 'word')}, “{row['word']}”, has {strength}; picking the best flatters that."


def _on_measures(results: Results, corpus: str) -> Iterator[str]:
    if not (results.measure_effects["corpus"] == corpus).any():
        return
    differs = results.words.differs
    if measures := _clear_measures(results, corpus):
        yield results.said_of(corpus, f"each of these measures {differs} beyond chance: {measures}.")
    else:
        yield results.said_of(corpus, f"no measure {differs} beyond chance.")
    rows = heard_plots.followed(results, corpus)
    rows = rows[rows["class"].isna() | rows["class"].isin(results.target.labels[:1])]
    if rows.empty:
        return
    strongest = rows.sort_values("correlation", key=abs, ascending=False, kind="stable")
    named = [
        f"{'rises' if row.correlation > 0 else 'falls'} with {uncapitalised(results.measure_table[row.measure].title)} "
        f"(correlation {row.correlation:+.2f})"
        for row in strongest.head(MOST_FOLLOWED).itertuples()
        if abs(row.correlation) >= FOLLOWED
    ]
    score = f"{results.words.among_alike} of {results.lead}"
    if named:
        yield f"{score} {listed(named)}, the closest of {len(strongest)} measures; this is not tested."
    else:
        yield f"{score} follows no measure closely."


# The rows that need only five words, or only the times


def shortcuts_in(results: Results, view: View) -> Iterator[tuple[str, Wording]]:
    """Each such row that beats chance, and that the best method does not clearly beat, with what it rests on.

    Words and times are part of the speech, so these are no confounds.
    """
    for row in rows_of(view.rows_in(results.confounds), ConfoundRow):
        if row.as_good and row.baseline in SHORTCUTS:
            start = results.said_of(view, f"{SHORTCUTS[row.baseline]} alone ({row.baseline}) reach {figure_of(row)}")
            best = against_the_best(results, view, row)
            causes = _causes(results, view, row.baseline)
            yield row.baseline, Wording(f"{start}, and {best.text}. {causes}", f"{start}, and {best.brief}. {causes}")


def telling_words(results: Results) -> Iterator[str]:
    """The words of each corpus in which five of them beat chance, though the best method is clearly better."""
    for view in results.headline_views:
        if FEW_WORDS not in results.yardsticks(view) or FEW_WORDS in dict(shortcuts_in(results, view)):
            continue
        if results.beats_chance(view, FEW_WORDS, results.target.ranking_metric) and _clear_words(results, view.corpus):
            yield results.said_of(view.corpus, _on_words(results, view.corpus))


def _causes(results: Results, view: View, baseline: str) -> str:
    """The words or times that differ beyond chance: among the queries, or else where the row learned them."""
    noun = "word" if baseline == FEW_WORDS else "time"
    for corpus in dict.fromkeys([view.corpus, results.settings.support]):
        names = _clear_words(results, corpus) if baseline == FEW_WORDS else _clear_measures(results, corpus, True)
        if names:
            where = "" if corpus == view.corpus else f" in {corpus}"
            return f"{noun.title()}s that stand out beyond chance{where}: {names}."
    return f"No single {noun} stands out beyond chance."
