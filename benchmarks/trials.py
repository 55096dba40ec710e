"""The three kinds of cell in coverage.py. Each trial fits models to one cohort, and asks the product about them."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from itertools import product
from pathlib import Path

import cohorts
import numpy as np
import pandas as pd
from cohorts import DESIGNS, SHAPES, STRENGTHS, Cohort, Design, Model, Shape
from outcomes import FALSE_CLAIMS, POWER, Outcome, of_interval, rates

from da4icl.evaluation.accuracy import calibration_line, diagnostic_figures
from da4icl.evaluation.covariates import added, beats_chance, confounds, group_differences, predictions_of
from da4icl.evaluation.differences import ALPHA, difference
from da4icl.evaluation.intervals import Estimate
from da4icl.evaluation.metrics import chance_levels, metrics_of
from da4icl.evaluation.sample import Sample, answers_of
from da4icl.methods.baselines import Length
from da4icl.methods.task import Task, inner_tasks
from da4icl.methods.tfidf import Tfidf
from da4icl.retrieval import Transcript

WIDE = Model(view=0, width=30, penalty=30.0)
MODELS = {
    "wide": WIDE,
    "narrow": Model(view=1, width=3, penalty=1.0),  # as few features as there are covariates
    "changed": WIDE._replace(penalty=10.0),  # with other folds, it is the second run that `compare` sees
    "useless": WIDE._replace(view=2, is_useless=True),
}
USELESS = {f"useless {view}": WIDE._replace(view=view, is_useless=True) for view in range(21)}
COVARIATES = ("age", "education", "sex")
PREVALENCE = 0.1


# Figures


def _diagnostic_accuracy(estimates: dict[str, Estimate], truth: dict[str, float]) -> Iterator[Outcome]:
    """The intervals of the likelihood ratios hold the truth exactly when those of the predictive values do."""
    for name, (_, low, high) in calibration_line(estimates["accuracy"]).items():
        yield from of_interval("calibration", name, low, high, truth[name])
    sensitivity, specificity = truth["sensitivity"], truth["specificity"]
    found = diagnostic_figures(estimates, PREVALENCE)
    for name, right, wrong in [
        ("ppv", sensitivity * PREVALENCE, (1 - specificity) * (1 - PREVALENCE)),
        ("npv", specificity * (1 - PREVALENCE), (1 - sensitivity) * PREVALENCE),
    ]:
        true_value = right / (right + wrong) if right + wrong else np.nan
        yield from of_interval("predictive value", name, found[name].low, found[name].high, true_value)


def _figures(
    shape: Shape, signal: float, design: Design, visits: int, population: Cohort, random: np.random.Generator
) -> Iterator[Outcome]:
    cohort, support = (cohorts.draw_cohort(random, shape, signal, [*MODELS.values()], visits) for _ in range(2))
    folds, other_folds = (cohorts.draw_folds(random, cohort, design) for _ in range(2))
    answers = {}
    truths = {}
    for name, model in MODELS.items():
        if signal or not model.is_useless:  # without a signal, all are
            fitted = cohorts.fit(shape, model, cohort, other_folds if name == "changed" else folds, support)
            answers[name] = fitted.answers
            truths[name] = cohorts.true_scores(shape, model, fitted, population)
    sample = cohort.sample(answers)
    target = shape.target
    claim = POWER if signal else FALSE_CLAIMS

    for name in ("wide", "narrow"):
        for metric, estimate in sample.estimates[name].items():
            yield from of_interval(f"metric, {name}", metric, *estimate.interval(), truths[name][metric])
        is_claimed = beats_chance(sample.estimates[name], target)
        yield Outcome(f"beats chance, {name}", target.ranking_metric, claim, is_claimed)

    if target.is_binary:
        yield from _diagnostic_accuracy(sample.estimates["wide"], truths["wide"])

    in_a_third = (random.random(cohort.person.max() + 1) < 1 / 3)[cohort.person]
    third = cohort._replace(person=cohort.person[in_a_third]).sample({"wide": answers["wide"].among(in_a_third)})
    for metric in dict.fromkeys([*target.subgroup_metrics, *target.main_metrics]):
        yield from of_interval("subgroup", metric, *third.estimates["wide"][metric].interval(), truths["wide"][metric])

    subjects = {"narrow": "difference", "changed": "compare", "useless": "large difference"}
    compared = [metric.name for metric in metrics_of(type(target)) if metric.is_compared]
    for other, metric in product([name for name in subjects if name in answers], compared):
        found = difference(sample.estimates["wide"][metric], sample.estimates[other][metric])
        true_gap = truths["wide"][metric] - truths[other][metric]
        yield from of_interval(subjects[other], metric, found.ci_low, found.ci_high, true_gap)
        # In a metric with no level of chance, even two useless models differ, as by the class that they favour.
        if other == "useless" or (not signal and metric in chance_levels(target)):
            yield Outcome(subjects[other], metric, claim, found.p < ALPHA)


def figures_cell(shape: str, strength: str, design: str, visits: int, count: int) -> pd.DataFrame:
    """Metrics, subgroups and differences, each against what the fitted models score in the population."""
    signal = cohorts.signal_for(SHAPES[shape], WIDE, STRENGTHS[strength])
    population = cohorts.draw_population(np.random.default_rng(1), SHAPES[shape], signal, [*MODELS.values()])
    trial = partial(_figures, SHAPES[shape], signal, DESIGNS[design], visits, population)
    return rates(trial, count, shape=shape, strength=strength, design=design, visits=visits)


# Claims


def _as_study(shape: Shape, cohort: Cohort, covariates: np.ndarray) -> tuple[Task, pd.DataFrame]:
    """The cohort as the product holds it: the support set of a task, and a table with a row for each transcript."""
    labels = shape.target.labels
    truths = [labels[place] for place in cohort.truth] if labels else cohort.truth.tolist()
    table = pd.DataFrame(covariates, columns=COVARIATES)
    table["sex"] = np.where(table["sex"] > 0, "female", "male")
    transcripts = []
    for number, (truth, values) in enumerate(zip(truths, table.to_dict("records"), strict=True)):
        transcript = Transcript("made up", str(number), "", group=str(cohort.person[number]), covariates=values)
        transcripts.append(replace(transcript, label=truth) if labels else replace(transcript, value=truth))
    ids = [transcript.id for transcript in transcripts]
    table = table.assign(corpus="made up", id=ids, participant=cohort.person.astype(str), label=truths)
    return Task(labels, transcripts, [], quantity=None if labels else shape.target.column), table


def _about_covariates(
    shape: Shape, design: Design, cohort: Cohort, support: Cohort, answers: dict, random: np.random.Generator
) -> tuple[bool, bool]:
    """Whether the covariates (view 1) are called a confound or said to differ, and whether the method adds."""
    task, table = _as_study(shape, cohort, cohort.views[1][:, : len(COVARIATES)])
    folds = cohorts.draw_folds(random, cohort, design)
    baseline = cohorts.fit(shape, MODELS["narrow"], cohort, folds, support).answers
    sample = Sample(table, {"method": answers, "covariates": baseline})
    (row,) = confounds(sample, ["method"], ["covariates"], {}, shape.target)
    differ = (group_differences(table, COVARIATES, shape.target)["p_holm"] < ALPHA).any()
    known = {(transcript.corpus, transcript.id): transcript for transcript in task.support}
    gains = added(sample, ["method"], COVARIATES, known, task)  # no row, if a class is too small for folds
    return row["confound"] or differ, any(row["adds"] for row in gains)


def _claims(shape: Shape, signal: float, design: Design, random: np.random.Generator) -> Iterator[Outcome]:
    target = shape.target
    metric = target.deciding_metrics[0]

    def fitted(models: dict[str, Model], covariates: Model) -> tuple[Cohort, Cohort, dict]:
        cohort, support = (cohorts.draw_cohort(random, shape, signal, [*models.values(), covariates]) for _ in range(2))
        folds = cohorts.draw_folds(random, cohort, design)
        answers = {name: cohorts.fit(shape, model, cohort, folds, support).answers for name, model in models.items()}
        return cohort, support, answers

    cohort, _, answers = fitted(USELESS, USELESS["useless 1"])
    baseline, *contenders = USELESS
    sample = cohort.sample(answers)
    (row,) = confounds(sample, contenders, [baseline], {}, target)
    is_claimed = beats_chance(sample.estimates[row["best"]], target, picked_from=len(contenders))
    yield Outcome("the best of 20 beats chance", metric, FALSE_CLAIMS, is_claimed)
    yield Outcome("the best of 20 beats a baseline", metric, FALSE_CLAIMS, row["standing"] == "better")

    for method_is_useless, covariates_are_useless in [(True, True), (True, False), (False, True)]:
        method = WIDE._replace(is_useless=method_is_useless)
        covariates = MODELS["narrow"]._replace(is_useless=covariates_are_useless)
        cohort, support, answers = fitted({"method": method}, covariates)
        is_named, adds = _about_covariates(shape, design, cohort, support, answers["method"], random)
        kind = "useless" if covariates_are_useless else "telling"
        yield Outcome(f"adds to {kind} covariates", metric, FALSE_CLAIMS if method_is_useless else POWER, adds)
        if method_is_useless:
            yield Outcome("a covariate is named", metric, FALSE_CLAIMS if covariates_are_useless else POWER, is_named)


def claims_cell(shape: str, design: str, count: int) -> pd.DataFrame:
    """The best of 20 useless methods, confounds, and what a method adds. Whatever has a signal has that of 75%."""
    signal = cohorts.signal_for(SHAPES[shape], WIDE, STRENGTHS["75%"])
    trial = partial(_claims, SHAPES[shape], signal, DESIGNS[design])
    return rates(trial, count, shape=shape, strength="75%", design=design, visits=1)


# Real speech with shuffled labels


def _shuffled(task: Task, random: np.random.Generator) -> Iterator[Outcome]:
    labels = random.permutation([transcript.label for transcript in task.support]).tolist()
    support = [replace(transcript, label=label) for transcript, label in zip(task.support, labels, strict=True)]
    folds = inner_tasks(replace(task, support=support), seed=int(random.integers(2**31)))
    fold_of = {query.id: number for number, fold in enumerate(folds) for query in fold.queries}
    ids = [transcript.id for transcript in support]
    queries = pd.DataFrame({"id": ids, "participant": ids, "label": labels, "fold": map(fold_of.get, ids)})
    methods = [Tfidf(name="tfidf", use="tfidf"), Length(name="length", use="length")]
    predictions = {method.name: predictions_of(method, folds) for method in methods}
    sample = Sample(queries, {name: answers_of(rows, queries, task.target) for name, rows in predictions.items()})
    for metric, chance in chance_levels(task.target).items():
        for name, estimates in sample.estimates.items():
            low, high = estimates[metric].interval()
            yield from of_interval(f"metric, {name}", metric, low, high, chance)
            yield Outcome(f"beats chance, {name}", metric, FALSE_CLAIMS, low > chance)
        found = difference(sample.estimates["tfidf"][metric], sample.estimates["length"][metric])
        yield Outcome("difference", metric, FALSE_CLAIMS, found.p < ALPHA)


def shuffled_cell(folders: dict[str, Path], count: int) -> pd.DataFrame:
    """The product's `tfidf` and `length`, in its own five folds, on the texts in a folder for each class."""
    support = [
        Transcript("real", f"{label} {file.stem}", file.read_text(encoding="utf-8"), label)
        for label, folder in folders.items()
        for file in sorted(folder.glob("*.txt"))
    ]
    name = f"{next(iter(folders.values())).parent.name}, {len(folders)} classes"
    trial = partial(_shuffled, Task(tuple(folders), support, []))
    return rates(trial, count, shape=name, strength="shuffled", design="5 folds", visits=1)
