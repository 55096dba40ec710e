"""What casts doubt on the answer: confounds, and cautions about the input and the scores."""

from collections.abc import Iterator, Sequence

import pandas as pd

from da4icl.errors import some
from da4icl.evaluation.metrics import metric_named
from da4icl.methods.abilities import caveats_of
from da4icl.prompt import LOW_MASS, low_mass_warning
from da4icl.report.diagnostics import diagnostics
from da4icl.report.results import Results, View
from da4icl.report.table_rows import ConfoundRow, rows_of
from da4icl.report.wording import column_title, gap, listed, number
from da4icl.settings.defaults import COVARIATES


def confound_warnings(results: Results) -> list[str]:
    """A warning for each baseline that beats chance, and that the best method does not clearly beat."""
    warnings = []
    for view in results.views:
        rows = rows_of(view.rows_in(results.confounds), ConfoundRow)
        alone = [row for row in rows if row.is_one_covariate]
        baselines = [row for row in rows if row.confound and not row.is_one_covariate]
        warnings += [_confound_warning(results, view, baseline, alone) for baseline in baselines]
    return warnings


def _covariates_of(results: Results, baseline: str, alone: Sequence[ConfoundRow]) -> Sequence[str]:
    """The names of the covariates that a baseline reads."""
    for method in results.settings.methods:
        if method.name == baseline:
            return method.needs.covariates
    return [row.covariate for row in alone] if baseline == COVARIATES else []


def _figure(row: ConfoundRow) -> str:
    return f"{metric_named(row.metric).title} {number(row.metric, row.mean)}"


def _confound_warning(results: Results, view: View, baseline: ConfoundRow, alone: Sequence[ConfoundRow]) -> str:
    """`alone` has the row of each covariate by itself."""
    names = _covariates_of(results, baseline.baseline, alone)
    rivals = [row for row in alone if row.covariate in names]
    sign = 1 if metric_named(baseline.metric).less_is_better else -1
    rivals.sort(key=lambda row: (pd.isna(row.mean), sign * row.mean))  # the best first
    cause = column_title(rivals[0].covariate) if rivals else "the length of the transcript"
    if len(rivals) > 1:
        subject = f"the covariates ({listed(map(column_title, names))}) reach"
        ending = f" The best covariate alone is {cause}, with {_figure(rivals[0])}."
    else:
        subject = f"{cause} alone reaches"
        ending = ""
    best = number(baseline.metric, results.metric(view, baseline.best, baseline.metric).mean)
    return (
        f"A possible confound on {view}: {cause}. Without reading a word, {subject} {_figure(baseline)}, and the best "
        f"method, {baseline.best} at {best}, is not clearly better: the difference is {gap(baseline)}.{ending}"
    )


def cautions(results: Results, unprintable: str) -> list[str]:
    """What was left out, cut or overlapping, and what makes a score doubtful. No font has the `unprintable` letters."""
    by_method = diagnostics(results).set_index("method")
    return [
        *results.findings.warnings,
        *(f"Left out: {message}" for message in results.findings.left_out),
        *(caveat for method in results.settings.methods for caveat in caveats_of(method)),
        *_odd_answers(results, by_method),
        *_flat_calibrations(results),
        *_rounding_noise(results, by_method),
        *_missing_metrics(results),
        *_missing_letters(unprintable),
    ]


def _odd_answers(results: Results, by_method: pd.DataFrame) -> Iterator[str]:
    methods = by_method.index
    with_low_mass = methods[by_method["median_label_mass"] < LOW_MASS]
    if len(with_low_mass):
        yield low_mass_warning(some(with_low_mass, 8), results.settings.prompt)
    is_constant = results.predictions.groupby("method")["predicted"].nunique() == 1
    flags = {
        "Some answers named no label and count as wrong, for": by_method["unreadable"] > 0,
        "Every query got the same answer from": is_constant[methods] & (by_method["unreadable"] == 0),
        "Some transcripts were cut to the encoder's 512 tokens, for": by_method["cut_by_encoder"] > 0,
    }
    for words, is_flagged in flags.items():
        if is_flagged.any():
            yield f"{words} {some(methods[is_flagged], 8)}."


def _flat_calibrations(results: Results) -> Iterator[str]:
    methods = dict.fromkeys(choice.method for choice in results.choices if choice.slope == 0)
    if not methods:
        return
    caution = (
        f"Held-out support scores did not rise with the {results.words.scored_class} class, so the probability is only "
        f"that class's share and the answers mean little, for {some(methods, 8)}."
    )
    if results.settings.folds:
        caution += " The table of choices shows in which folds: those with an AUROC near 50 or below."
    yield caution


def _rounding_noise(results: Results, by_method: pd.DataFrame) -> Iterator[str]:
    models = results.run["models"]
    for model in models:
        noise = model["margin_noise"]
        measured = by_method.loc[model["methods"]].dropna(subset="within_noise")
        if noise is None or measured.empty:
            continue
        setting = f"{model['precision']} with {model['name']}" if len(models) > 1 else model["precision"]
        boundary = "their threshold" if results.calibrated else "zero"
        yield (
            f"In {setting}, computing a prompt in another way moved its margin by up to {noise:.3f}. "
            f"{measured['within_noise'].sum():,.0f} of {measured['answers'].sum():,} margins are that "
            f"close to {boundary}."
        )


def _missing_metrics(results: Results) -> Iterator[str]:
    column = results.target.column
    evaluated = {view.corpus for view in results.views}
    for corpus, rows in results.transcripts.groupby("corpus", sort=False):
        if corpus in evaluated and rows.dropna(subset=column)["overlap"].all():
            yield f"{corpus}: every labelled query overlaps the support set, so it has no disjoint metrics."
    if not evaluated:
        yield f"No query has a {column}, so there are predictions but no metrics."


def _missing_letters(unprintable: str) -> Iterator[str]:
    if unprintable:
        yield (
            f"No installed font has {unprintable[:10]}, so the files in figures/ show boxes there; the report uses the "
            "browser's fonts. Install one, such as Noto Sans CJK, delete artifacts/report, and run again."
        )
