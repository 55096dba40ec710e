"""The study's outcome in plain words."""

import math
from collections.abc import Iterator
from typing import Any

from da4icl.errors import some
from da4icl.methods.abilities import caveats_of
from da4icl.prompt import LOW_MASS, low_mass_warning
from da4icl.report.results import Results, View
from da4icl.report.sections.metrics import diagnostics
from da4icl.report.wording import METRIC_NAMES, column_title, counted, gap, listed, number, scale, with_interval
from da4icl.settings import MAJORITY
from da4icl.settings.defaults import MEAN

ALPHA = 0.05


def _told(row: Any) -> str:
    unit = "%" * (scale(row.metric) == 100)
    low, mean, high = (number(row.metric, value) + unit for value in (row.ci_low, row.mean, row.ci_high))
    return mean + f" (95% interval {low} to {high})" * (not math.isnan(row.ci_low))


def sentence(results: Results, view: View) -> str:
    """The answer."""
    lead, labels = results.lead, results.settings.label_names
    own = results.metric(view, lead, results.main_metrics[0])
    start = f"On {view}" + (f", in {folds}-fold cross-validation" if (folds := results.folds_of(view)) else "")
    start += f"{',' * (not folds)} over {counted(own.n_participants, 'participant')}, {lead}"
    if quantity := results.settings.quantity:
        mean = [
            number("rmse", results.metric(view, name, "rmse").mean) for name in results.yardsticks(view) if name == MEAN
        ]
        beside = "".join(f"; always guessing the mean gives {each}" for each in mean)
        return f"{start} estimates {column_title(quantity)} with an RMSE of {_told(own)}{beside}."
    if math.isnan(own.mean):  # a class is absent
        return f"{start} has an accuracy of {_told(results.metric(view, lead, 'accuracy'))}."
    task = f"{labels[0]} from {labels[1]}" if len(labels) == 2 else f"{listed(labels)} apart"
    area, chance = results.metric(view, lead, "auroc"), f"{100 / len(labels):.0f}%"
    ranking = f", and an AUROC of {with_interval(area)}" * (not math.isnan(area.mean))
    how = f"is not shown to tell {task}: it has" if own.ci_low <= 1 / len(labels) else f"tells {task} with"
    return f"{start} {how} a balanced accuracy of {_told(own)}, where chance is {chance}{ranking}."


def primary(results: Results, view: View) -> Iterator[str]:
    """What the comparisons that the user named show; for a number, also those against the reference."""
    rows, metric = results.of(view, results.differences), results.main_metrics[0]
    for row in rows[rows["metric"] == metric].dropna(subset="p_holm").itertuples():
        if results.settings.comparisons or results.settings.quantity:
            name, unit = (METRIC_NAMES[metric], "") if metric == "rmse" else (METRIC_NAMES[metric].lower(), " points")
            size = gap(row).replace(" (", f"{unit} (")
            what = f"the {name} of {row.method} less that of {row.reference}"
            yield f"On {view}, {what} is {size}, {_judged(row.p_holm)}."


def _judged(p: float) -> str:
    chance = "which is beyond chance" if p < ALPHA else "which chance could explain"
    return f"{chance} (corrected p {'< 0.001' if p < 0.001 else f'= {p:.3f}'})"


def headline(results: Results, view: View) -> str:
    """Of classes: the reference method's accuracy, and who differs from it."""
    reference = results.settings.reference_method
    own, majority = (results.metric(view, name, "accuracy") for name in (reference, MAJORITY))
    text = (
        f"On {view}, the reference method {reference} is right for {own.mean:.1%} of {own.n} transcripts "
        f"(95% interval {own.ci_low:.1%} to {own.ci_high:.1%}). "
        f"Always giving the common{'er' if results.target.is_binary else 'est'} answer scores {majority.mean:.1%}."
    )
    rows = results.of(view, results.comparisons)
    clear = rows[rows["p_holm"] < ALPHA]
    if len(rows) and clear.empty:
        return f"{text} No other method differs from {reference} by more than chance could explain."
    for word, found in (("Better", clear[clear["difference"] > 0]), ("Worse", clear[clear["difference"] < 0])):
        text += f" {word} than {reference} beyond chance: {some(found['method'], 8)}." * (not found.empty)
    return text


def verdicts(results: Results, view: View) -> Iterator[str]:
    for row in results.of(view, results.comparisons).itertuples():
        how = f"{abs(100 * row.difference):.1f} points {'above' if row.difference > 0 else 'below'}"
        accuracy = results.metric(view, row.method, "accuracy").mean
        compared = f"{how} {row.reference}, {_judged(row.p_holm)}" if row.difference else f"level with {row.reference}"
        yield f"{row.method} scores {accuracy:.1%}: {compared}."


def cautions(results: Results) -> list[str]:
    """What was left out, cut or overlapping, and what makes a score doubtful."""
    found = [*results.findings.warnings, *(f"Left out: {message}" for message in results.findings.left_out)]
    found += [caveat for method in results.settings.methods for caveat in caveats_of(method)]
    frame = diagnostics(results).set_index("method")
    if len(low := frame.index[frame["median_label_mass"] < LOW_MASS]):
        found.append(low_mass_warning(some(low, 8), results.settings.prompt))
    is_constant = results.predictions.groupby("method")["predicted"].nunique() == 1
    flagged = {
        "Some answers named no label and count as wrong, for": frame["unreadable"] > 0,
        "Every query got the same answer from": is_constant[frame.index] & (frame["unreadable"] == 0),
        "Some transcripts were cut to the encoder's 512 tokens, for": frame["cut_by_encoder"] > 0,
    }
    found += [f"{words} {some(frame.index[rows], 8)}." for words, rows in flagged.items() if rows.any()]
    if flat := dict.fromkeys(choice.method for choice in results.choices if choice.slope == 0):
        found.append(
            f"Held-out support scores did not rise with the {'positive' if results.target.is_binary else 'right'} "
            "class, so the probability is only that class's "
            f"share and the answers mean little, for {some(flat, 8)}."
            + " The table of choices shows in which folds: those with an AUROC near 50 or below."
            * bool(results.settings.folds)
        )
    for model in results.run["models"]:
        measured = frame.loc[model["methods"]].dropna(subset="within_noise")
        if (noise := model["margin_noise"]) is not None and len(measured):
            which = f" with {model['name']}" * (len(results.run["models"]) > 1)
            found.append(
                f"In {model['precision']}{which}, computing a prompt in another way moved its margin by up to "
                f"{noise:.3f}. {measured['within_noise'].sum():,.0f} of {measured['answers'].sum():,} margins are that "
                + ("close to their threshold." if results.calibrated else "close to zero.")
            )
    evaluated = {view.corpus for view in results.views}
    for corpus, rows in results.transcripts.groupby("corpus", sort=False):
        if corpus in evaluated and rows["overlap"][rows[results.settings.quantity or "label"].notna()].all():
            found.append(f"{corpus}: every labelled query overlaps the support set, so it has no disjoint metrics.")
    if not evaluated:
        found.append(f"No query has a {results.settings.quantity or 'label'}, so there are predictions but no metrics.")
    return found
