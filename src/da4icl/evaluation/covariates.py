"""Age, sex, education and the like: subgroups, whether the classes differ in them, and whether they are confounds."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from da4icl.evaluation.differences import ALPHA, Difference, difference, mann_whitney, standing, with_holm, z_of
from da4icl.evaluation.intervals import Estimate, estimates_of
from da4icl.evaluation.metrics import Answers, Reals, chance_levels, metric_named
from da4icl.evaluation.sample import METRIC_COLUMNS, Rows, Sample, answers_of
from da4icl.methods.base import Method
from da4icl.methods.baselines import Covariates, shared_covariates
from da4icl.methods.task import Prepared, Task, affordable_inner_tasks
from da4icl.retrieval import Transcript
from da4icl.settings.defaults import COVARIATES, FEW_WORDS, TIMING
from da4icl.target import Quantity, Target

SUBGROUP_COLUMNS = ["covariate", "group", *METRIC_COLUMNS]
CONFOUND_COLUMNS = ["baseline", "covariate", "metric", "mean", "mean_low", "mean_high", "best", *Difference._fields]
CONFOUND_COLUMNS += ["confound", "standing", "as_good", "n_methods"]
ADDED_COLUMNS = ["method", "metric", "covariates", "together", *Difference._fields, "p_holm", "adds", "comparator"]
OF_THE_SPEECH = (FEW_WORDS, TIMING)  # baselines that may do as well as a method without being a confound
USUAL = ("age", "sex", "education", "mmse")  # described wherever a corpus has them
SHUFFLES = 9999
BANDS = 3
MOST_CATEGORIES = 12
FEWEST_PEOPLE = 3  # who must share a long value, for it to be shown
MISSING = "missing"
OTHER = "other"


# Subgroups


def categories(values: pd.Series, people: pd.Series) -> pd.Series:
    """The values, with `OTHER` for a long one that few people share: it may be free text, which is not to be quoted."""
    people_by_value = people.groupby(values).nunique().sort_values(ascending=False, kind="stable")
    quotable = [
        value
        for value, count in people_by_value.items()
        if value in ("male", "female") or len(value) <= 2 or count >= FEWEST_PEOPLE
    ]
    return values.where(values.isin(quotable[:MOST_CATEGORIES]) | values.isna(), OTHER)


def bands(values: pd.Series, people: pd.Series) -> pd.Series:
    """Each value's group, as ordered categories: thirds of a number, unless it has no more values than that."""
    if pd.api.types.is_numeric_dtype(values):
        # Equal values stay in one band, that of their middle rank.
        thirds = ((values.rank() - 0.5) * BANDS // values.count()) if values.nunique() > BANDS else values
        ends = values.groupby(thirds).agg(["min", "max"])
        order = [f"{low:g}" if low == high else f"{low:g} to {high:g}" for low, high in ends.to_numpy()]
        names = thirds.map(dict(zip(ends.index, order, strict=True))).astype(object)
    else:
        names = categories(values, people)
        order = sorted(names.dropna().unique(), key=lambda name: (name == OTHER, name))
    return names.fillna(MISSING).astype(pd.CategoricalDtype(list(dict.fromkeys([*order, MISSING]))))


def subgroups(sample: Sample, covariates: Sequence[str], transcripts: pd.DataFrame) -> Rows:
    """The metrics within each sex, and within the bands of each covariate.

    Bands are cut on the whole corpus, so that they are the same for its disjoint queries.
    """
    corpus = transcripts[transcripts["corpus"] == sample.corpus].dropna(subset="label")
    rows: Rows = []
    for covariate in dict.fromkeys(["sex", *covariates]):
        if covariate not in corpus or corpus[covariate].isna().all():
            continue
        groups = bands(corpus[covariate].infer_objects(), corpus["group"])[sample.queries.index]
        for group in groups.cat.remove_unused_categories().cat.categories:
            subgroup = sample.among((groups == group).to_numpy())
            rows += [{"covariate": covariate, "group": group} | row for row in subgroup.metrics()]
    return rows


# Whether the classes differ


def one_row_each(transcripts: pd.DataFrame) -> pd.DataFrame:
    """A row for each participant with a known truth: that of their first visit, or else their first by id."""
    known = transcripts.dropna(subset="label").sort_values(transcripts.filter(["visit_order", "id"]).columns.tolist())
    return known.drop_duplicates("participant")


def _test(values: pd.Series, truth: pd.Series, target: Target) -> tuple[str, float]:
    """The name of the test that suits these values and this target, and its p."""
    from scipy import stats

    def by_ranks(numbers: pd.Series, groups: pd.Series) -> tuple[str, float]:
        samples = [sample for _, sample in numbers.groupby(groups)]
        if len(samples) == 2:
            return "Mann–Whitney", mann_whitney(*samples)
        return "Kruskal–Wallis", stats.kruskal(*samples).pvalue

    is_number = pd.api.types.is_numeric_dtype(values)
    if isinstance(target, Quantity):
        return ("Spearman", stats.spearmanr(values, truth).pvalue) if is_number else by_ranks(truth, values)
    if is_number:
        return by_ranks(values, truth)
    counts = pd.crosstab(values, truth).to_numpy()
    method = None if counts.shape == (2, 2) else stats.MonteCarloMethod(SHUFFLES, rng=np.random.default_rng(0))
    p = stats.fisher_exact(counts, method=method).pvalue  # an array of one, where there are more cells than people
    return "Fisher's exact", np.asarray(p).item()


def _group_tests(transcripts: pd.DataFrame, columns: Sequence[str], target: Target) -> Rows:
    people = one_row_each(transcripts)
    rows: Rows = []
    for column in columns:
        known = people.dropna(subset=column)
        values = known[column].infer_objects()
        if len(known) and not pd.api.types.is_numeric_dtype(values):
            values = categories(values, known["participant"])
        if values.nunique() < 2 or known["label"].nunique() < 2:
            continue
        test, p = _test(values, known["label"], target)
        if not math.isnan(p):
            rows.append({"covariate": column, "test": test, "p": float(p), "n_participants": len(known)})
    return with_holm(rows)


def group_differences(transcripts: pd.DataFrame, covariates: Sequence[str], target: Target) -> pd.DataFrame:
    """A test for each corpus and each column that describes people and varies. `label` holds the truth.

    Each corpus's tests are one family for Holm's correction.
    """
    columns = [name for name in dict.fromkeys([*USUAL, *covariates]) if name in transcripts and name != target.column]
    rows: Rows = []
    for corpus, in_corpus in transcripts.groupby("corpus", sort=False):
        rows += [{"corpus": corpus} | row for row in _group_tests(in_corpus, columns, target)]
    return pd.DataFrame(rows, columns=["corpus", "covariate", "test", "p", "p_holm", "n_participants"])


# Whether a baseline tells as much as the methods do, and what a method adds to the covariates


def on_covariates(names: Sequence[str], name: str = COVARIATES) -> Covariates:
    """The baseline that reads these covariates."""
    return Covariates(name=name, use=COVARIATES, covariates=tuple(names))


def predictions_of(method: Method, tasks: Sequence[Task]) -> pd.DataFrame:
    """The predictions of a baseline, which needs nothing prepared and has no seeds."""
    rows: Rows = []
    for task in tasks:
        for score in method.score(task, Prepared()).scores:
            cells = task.target.cells(score.margin, score.answer, score.values)
            rows.append({"corpus": score.corpus, "id": score.id, "method": method.name, "seed": 0} | cells)
    return pd.DataFrame(rows) if rows else pd.DataFrame(columns=["corpus", "id", "method", "seed", "predicted"])


def _best_of(sample: Sample, names: Sequence[str], target: Target) -> tuple[str, str] | None:
    """The best of these methods, and by which metric: the first of the target's deciding ones that any has."""
    for metric in target.deciding_metrics:
        means = {name: sample.estimates[name][metric].value for name in names}
        candidates = [name for name in names if not math.isnan(means[name])]
        if candidates:
            best = min if metric_named(metric).less_is_better else max
            return best(candidates, key=means.__getitem__), metric
    return None


def beats_chance(estimates: Mapping[str, Estimate], target: Target, picked_from: int = 1) -> bool:
    """Whether the scores order the queries better than chance, allowing for a pick of the best among several."""
    low, _ = estimates[target.ranking_metric].interval(z_of(ALPHA / picked_from))
    return low > chance_levels(target)[target.ranking_metric]


def confounds(
    sample: Sample,
    contenders: Sequence[str],
    baselines: Sequence[str],
    alone: Mapping[str, pd.DataFrame],
    target: Target,
) -> Rows:
    """Each baseline, and each covariate alone, against the best method. `alone` has each covariate's predictions."""
    winner = _best_of(sample, contenders, target)
    if winner is None:
        return []
    best, metric = winner

    def against_the_best(rival: dict[str, Estimate], baseline: str, covariate: str | None = None) -> dict[str, Any]:
        low, high = rival[metric].interval()
        gap = difference(sample.estimates[best][metric], rival[metric])
        of_the_best = standing(metric, gap, picked_from=len(contenders))
        as_good = of_the_best != "better" and beats_chance(rival, target, len(alone) if covariate else 1)
        return {
            "baseline": baseline,
            "covariate": covariate,
            "metric": metric,
            "mean": rival[metric].value,
            "best": best,
            "mean_low": low,
            "mean_high": high,
            **gap._asdict(),
            "confound": as_good and baseline not in OF_THE_SPEECH,
            "standing": of_the_best,
            "as_good": as_good,
            "n_methods": len(contenders),
        }

    rows = [against_the_best(sample.estimates[name], name) for name in baselines if name in sample.estimates]
    for covariate, predictions in alone.items():
        in_corpus = predictions[predictions["corpus"] == sample.corpus]
        if len(in_corpus):
            rival = estimates_of(answers_of(in_corpus, sample.queries, target), sample.people)
            rows.append(against_the_best(rival, COVARIATES, covariate))
    return rows


def _regression(
    scores: Reals, covariates: Sequence[str], queries: Sequence[Transcript], folds: Sequence[Task]
) -> pd.DataFrame:
    """The predictions of a regression on the covariates and these scores, (queries, any number), in these folds."""
    features = {}  # by id, under keys that no user's column can take
    for query, query_scores in zip(queries, scores.tolist(), strict=True):
        values = {f"covariate {name}": query.covariates[name] for name in covariates if name in query.covariates}
        features[query.id] = values | {f"score {number}": score for number, score in enumerate(query_scores)}

    def with_features(transcripts: Sequence[Transcript]) -> list[Transcript]:
        return [replace(transcript, covariates=features[transcript.id]) for transcript in transcripts]

    tasks = [replace(fold, support=with_features(fold.support), queries=with_features(fold.queries)) for fold in folds]
    regression = on_covariates(sorted({key for values in features.values() for key in values}))
    rows = predictions_of(regression, tasks)
    fold_of = {query.id: number for number, fold in enumerate(folds) for query in fold.queries}
    return rows.assign(fold=rows["id"].map(fold_of))


def _scores_by_repeat(answers: Answers) -> list[Reals]:
    """A method's scores, (queries, any number): their mean over seeds, or those of each repeat of the folds."""
    scores = answers.scores.reshape(*answers.predicted.shape, -1)
    return list(scores.swapaxes(0, 1)) if answers.has_repeats else [scores.mean(1)]


def added(
    sample: Sample,
    contenders: Sequence[str],
    covariates: Sequence[str],
    known: Mapping[tuple[str, str], Transcript],
    task: Task,
) -> Rows:
    """Over the scored queries, a regression on a method's score and the covariates against one on those alone.

    Useless covariates often fall below chance under cross-validation, and anything then seems to add to them. So a
    method `adds` only if the two together also beat chance.
    """
    queries = [known[key] for key in zip(sample.queries["corpus"], sample.queries["id"], strict=True)]
    folds = affordable_inner_tasks(replace(task, support=queries, queries=[]))
    covariates = shared_covariates(covariates, queries)
    if not covariates or not folds or not all(fold.can_be_fitted for fold in folds):
        return []

    def cross_validated(repeats: Sequence[Reals]) -> dict[str, Estimate]:
        by_repeat = [_regression(scores, covariates, queries, folds) for scores in repeats]
        predictions = pd.concat([rows.assign(seed=seed) for seed, rows in enumerate(by_repeat)])
        return estimates_of(answers_of(predictions, sample.queries, task.target), sample.people)

    metric = task.target.deciding_metrics[0]  # a regression has scores, and so has every metric
    alone = cross_validated([np.empty((len(queries), 0))])
    rows: Rows = []
    for name in contenders:
        answers = sample.answers[name]
        if not np.isfinite(answers.scores).all():
            continue
        together = cross_validated(_scores_by_repeat(answers))
        gain = difference(together[metric], alone[metric])
        rows.append(
            {
                "method": name,
                "metric": metric,
                "covariates": alone[metric].value,
                "together": together[metric].value,
                **gain._asdict(),
                "adds": standing(metric, gain) == "better" and beats_chance(together, task.target),
            }
        )
    return [row | {"adds": row["adds"] and row["p_holm"] < ALPHA} for row in with_holm(rows)]
