"""The tables that every study gets."""

import math
from collections.abc import Iterator

import pandas as pd

from da4icl.methods.abilities import AsksModel
from da4icl.prompt import LOW_MASS
from da4icl.report.render.table import Table, p_value, with_spread
from da4icl.report.results import Results, View
from da4icl.report.wording import METRIC_NAMES, column_title, with_interval
from da4icl.settings import UNREADABLE

OF_TWO = ("balanced_accuracy", "f1", "auroc", "sensitivity", "specificity")
OF_MORE = ("balanced_accuracy", "macro_f1", "auroc")


def _of_classes(results: Results, view: View, table: Table) -> None:
    is_binary = results.target.is_binary
    shown = (*(OF_TWO if is_binary else OF_MORE), *["auroc_within_folds"] * bool(results.folds_of(view)))
    table.header += ["Accuracy", "95% interval", *(METRIC_NAMES[metric] for metric in shown)]
    table.notes.append("Percent, AUROC too. ± is the SD over seeds; the interval is for accuracy, over participants.")
    if results.folds_of(view):
        table.notes.append("AUROC within folds compares only people of one fold, whose scores share a scale.")
    positive = results.settings.label_names[0]
    table.notes.append(
        f"The positive class is {positive}." if is_binary else "AUROC is of each class against the rest."
    )
    if results.calibrated:
        table.notes.append("A calibrated method's answers aim at balanced accuracy.")
    for method in (*results.methods, *results.yardsticks(view)):
        accuracy = results.metric(view, method, "accuracy")
        interval = f"{100 * accuracy.ci_low:.1f} to {100 * accuracy.ci_high:.1f}"
        others = (with_spread(100 * results.metric(view, method, metric).mean, digits=1) for metric in shown)
        cells = with_spread(100 * accuracy.mean, 100 * accuracy.sd, 1), interval, *others
        table.add(method, *cells, style="yardstick" * (method not in results.methods))


def _of_estimates(results: Results, view: View, table: Table) -> None:
    table.header += [METRIC_NAMES[metric] for metric in results.main_metrics]
    table.notes.append(f"Of {column_title(str(results.settings.quantity))}, with 95% intervals over participants.")
    for method in (*results.methods, *results.yardsticks(view)):
        cells = (with_interval(results.metric(view, method, metric)) for metric in results.main_metrics)
        table.add(method, *cells, style="yardstick" * (method not in results.methods))


def results_tables(results: Results) -> Iterator[Table]:
    for view, name in results.file_names.items():
        size = results.metric(view, results.lead, results.main_metrics[0])
        title = f"Results on {view}: {size.n} transcripts of {size.n_participants} participants"
        table = Table(f"results_{name}", title, ["Method"])
        (_of_estimates if results.settings.quantity else _of_classes)(results, view, table)
        if folds := results.folds_of(view):
            table.notes.append(f"Pooled over {folds} folds: each was scored by methods that learned from the others.")
        table.notes += [
            f"{method.name} blends {', '.join(part.name for part in method.parts)}."
            for method in results.settings.methods
            if len(method.parts) > 1
        ]
        yield table


def comparison_tables(results: Results) -> Iterator[Table]:
    header = ["Method", "Difference", "p, participants", "p, Holm", "p, t over seeds", "p, Wilcoxon over seeds"]
    for view, name in results.file_names.items() if len(results.comparisons) else ():
        table = Table(f"comparison_{name}", f"Accuracy against {results.settings.reference_method} on {view}", header)
        table.notes.append(
            "Differences are in points. The sign-flip test over participants asks whether one would hold for other "
            "people; Holm's correction is over this table's rows. Tests over seeds measure sampling noise alone, and "
            "are not defined where the difference is the same for every seed."
        )
        for row in results.of(view, results.comparisons).itertuples():
            p_values = map(p_value, (row.p, row.p_holm, row.p_t, row.p_wilcoxon))
            table.add(row.method, f"{100 * row.difference:+.1f}", *p_values)
        yield table


def diagnostics(results: Results) -> pd.DataFrame:
    """For each method, what could make its scores mean less than they seem to."""
    rows, first = [], results.settings.label_names[0]
    for method in results.settings.methods:
        own, facts = results.by_method[method.name], results.method_facts[method.name]
        is_logit = isinstance(method, AsksModel) and method.margin_is_logit
        noise = results.models_of(method.name)[0]["margin_noise"] if is_logit else None
        distances = (own["margin"] - own["threshold"].fillna(0)).abs()
        rows.append(
            {
                "method": method.name,
                "answers": len(own),
                "positive_share": (own["predicted"] == first).mean() if not results.settings.quantity else math.nan,
                "unreadable": int((own["predicted"] == UNREADABLE).sum()),
                "median_label_mass": own["label_mass"].median() if own["label_mass"].notna().any() else math.nan,
                "within_noise": math.nan if noise is None else (distances <= noise).sum(),
                "layer": facts[0].get("layer", math.nan),
                "mean_gate": facts[0].get("mean_gate", math.nan),
                "cut_by_encoder": facts[0].get("support_cut", math.nan) + sum(f.get("queries_cut", 0) for f in facts),
            }
        )
    return pd.DataFrame(rows)


def diagnostics_table(results: Results) -> Table:
    frame = diagnostics(results).dropna(axis="columns", how="all")
    columns = {
        "answers": ("Answers", 0),
        "positive_share": (f"Share {results.settings.label_names[0]}", 2),
        "unreadable": ("Unreadable", 0),
        "median_label_mass": ("Median label mass", 2),
        "within_noise": ("Margins within noise", 0),
        "layer": ("Block", 0),
        "mean_gate": ("Mean share of noise, P", 2),
        "cut_by_encoder": ("Cut to 512 tokens", 0),
    }
    shown = {key: column for key, column in columns.items() if key in frame}
    table = Table("diagnostics", "How the methods answered", ["Method", *(title for title, _ in shown.values())])
    table.notes.append(
        "Over all corpora and seeds. Label mass is the probability that the model gives the labels' deciding "
        f"tokens; below {LOW_MASS} it would rather write something else. An unreadable answer counts as wrong."
        + " The block is that of the whole support set."
        * bool(results.settings.folds and "layer" in shown)
    )
    for row in frame.to_dict("records"):
        table.add(row["method"], *(with_spread(row[key], digits=digits) for key, (_, digits) in shown.items()))
    return table
