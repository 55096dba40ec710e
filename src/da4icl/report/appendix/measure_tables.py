"""Each measure's definition, its median in each class, and its effect."""

import pandas as pd

from da4icl.evaluation.heard.summaries import class_columns
from da4icl.report.render.exhibit import Exhibit, Section
from da4icl.report.render.table import BLANK, Cell, Table, p_value, with_spread
from da4icl.report.results import Results
from da4icl.report.wording import ranged


def section(results: Results) -> Section:
    corpora = results.measure_effects.groupby("corpus", sort=False)
    return Section("measures", "The measures, defined", [Exhibit([_table(results, *corpus)]) for corpus in corpora])


def _table(results: Results, corpus: str, effects: pd.DataFrame) -> Table:
    target = results.target
    medians = [f"Median, {label}" for label in target.labels] or ["Median"]
    header = ["Measure", "Classes", *medians, "Effect", "p, corrected"]
    table = Table(f"measures_{results.corpus_file_names[corpus]}", f"The measures{results.on(corpus)}", header, left=2)
    table.notes.append(
        f"Over participants. The effect, with its 95% interval, is the {results.words.effect_axis}. Each p has Holm's "
        "correction over this table. measures.csv has each transcript's values, and words.csv each word's effect."
    )
    for row in effects.to_dict("records"):
        measure = results.measure_table[row["measure"]]
        table.add(
            Cell(measure.title, hint=measure.definition),
            f"{row['class']} against {row['against']}" if len(target.labels) > 2 else BLANK,
            *(with_spread(row[column], digits=measure.decimals) for column in class_columns("median", target)),
            ranged(target.ranking_metric, row["effect"], row["ci_low"], row["ci_high"]),
            p_value(row["p_holm"]),
        )
    return table
