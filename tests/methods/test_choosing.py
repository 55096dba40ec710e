"""The probe, Delta-KNN, blends, calibration and the choice of γ, each against an independent computation."""

import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from helpers import Bench, method, transcripts
from hypothesis import given
from hypothesis import strategies as st
from reference import Reference
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.calibration import CalibratedClassifierCV
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import balanced_accuracy_score, brier_score_loss, roc_auc_score
from sklearn.model_selection import PredefinedSplit, cross_val_predict
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from studies import (
    SHORT_PROMPT,
    flipped,
    jobs_named,
    make_study,
    predictions_of,
    read_results,
    run_here,
    write_corpus,
    write_table,
)

from da4icl.engine.cache import Cache
from da4icl.engine.lock import ModelLock
from da4icl.errors import StudyError
from da4icl.fitting.calibration import fit_calibration
from da4icl.fitting.fitted import Combination
from da4icl.fitting.scoring import trials
from da4icl.methods import delta_knn, linear, probe, training_loop
from da4icl.methods.preparing import prepare
from da4icl.methods.task import ANY_SEED, Prepared, Pretrained, Score, Task, fold_numbers
from da4icl.retrieval import Transcript
from da4icl.settings import ModelSettings

HERE = Prepared(weights=Path())


@pytest.fixture
def bench(llama):
    return Bench(llama, Path("memo"), support=20, queries=5, **SHORT_PROMPT)


def margins(scores):
    return [score.margin for score in scores]


@pytest.mark.parametrize("layer", [1, "last", "auto"])
def test_the_probe_is_scikit_learns_on_plain_transformers_states(llama, bench, layer):
    task, ref, start = bench.task, Reference(llama), len(bench.prompter.head)
    support, queries = (
        np.array([ref.run(bench.prompter.build([], t).tokens)[1][:, start:].double().mean(1) for t in each])
        for each in (task.support, task.queries)
    )
    truth = [t.label == "AD" for t in task.support]
    plain = make_pipeline(StandardScaler(), LogisticRegression(class_weight="balanced", tol=1e-10, max_iter=5000))
    split = PredefinedSplit(fold_numbers(task.support, task.labels, 5))
    areas = [
        round(roc_auc_score(truth, cross_val_predict(plain, states, truth, cv=split, method="decision_function")), 9)
        for states in support.swapaxes(0, 1)
    ]
    block = {"last": 3, "auto": max(range(4), key=lambda n: (areas[n], n))}.get(layer, layer)
    assert len(set(areas)) > 1

    method("probe", layer=layer).fit(task, Path())
    scored = method("probe", layer=layer).score(task, HERE)
    assert scored.facts == {"layer": block}
    expected = plain.fit(support[:, block], truth).decision_function(queries[:, block])
    assert margins(scored.scores) == pytest.approx(expected, abs=1e-3)


def test_delta_knn_is_brute_force_and_runs_each_demo_once(llama, monkeypatch):
    bench, ref = Bench(llama, Path("memo"), support=10, queries=4, **SHORT_PROMPT), Reference(llama)
    task, prompter, settings = bench.task, bench.prompter, method("delta-knn", neighbours=3)

    def margin(demos, query):
        return ref.margin([*prompter.build(demos, query).tokens, *prompter.shared], prompter.deciding)

    def right(demos, t):
        return float(torch.tensor(margin(demos, t) * (1 if t.label == "AD" else -1)).sigmoid())

    delta = {(i.id, j.id): right([i], j) - right([], j) for i in task.support for j in task.support if i is not j}
    expected = []
    for query in task.queries:
        near = sorted(task.support, key=lambda t: -np.dot(t.embedding, query.embedding) / np.linalg.norm(t.embedding))
        ranked = sorted(task.support, key=lambda i: -np.mean([delta[i.id, j.id] for j in near[:3] if j is not i]))
        positive, negative = ([t for t in ranked if t.label == label] for label in task.labels)
        expected.append(margin([positive[0], negative[0], positive[1], negative[1]], query))

    monkeypatch.setattr(delta_knn, "AT_ONCE", 30)
    before = bench.engine.tokens
    settings.fit(task, Path())
    alone = sum(prompter.size([], t) - len(prompter.head) + len(prompter.shared) for t in task.support)
    demos = sum(prompter.size([t], t) - prompter.size([], t) + len(prompter.head) for t in task.support)
    assert bench.engine.tokens - before <= 9 * alone + demos
    assert margins(settings.score(task, prepare(task, settings, HERE)).scores) == pytest.approx(expected, abs=1e-4)


class Margin(ClassifierMixin, BaseEstimator):
    def fit(self, x, y):
        self.classes_ = np.unique(y)
        return self

    def decision_function(self, x):
        return x[:, 0]

    def predict(self, x):
        return x[:, 0] > 0


def calibration_of(values, truth):
    support = [Transcript("s", str(n), "", "AD" if positive else "HC") for n, positive in enumerate(truth)]
    scores = [Score("s", str(n), ANY_SEED, float(value)) for n, value in enumerate(values)]
    fit = fit_calibration(Task(("AD", "HC"), support, []), scores)
    return fit, [fit.applied(score) for score in scores]


@given(st.integers(0, 999), st.integers(8, 40), st.sampled_from([2, 20]), st.floats(-50, 50), st.floats(0.001, 100))
def test_calibration_is_scikit_learns_sigmoid_at_any_offset_and_scale(seed, positives, gap, offset, scale):
    truth = np.arange(60) < positives
    values = np.random.default_rng(seed).normal(gap * truth)[:, None]
    platt = (
        CalibratedClassifierCV(FrozenEstimator(Margin().fit(values, truth)))
        .fit(values, truth)
        .predict_proba(values)[:, 1]
    )
    fit, scores = calibration_of(offset + scale * values[:, 0], truth)
    assert [score.probability for score in scores] == pytest.approx(platt, abs=1e-3)
    assert all(score.answer == (score.probability > fit.share) == (score.margin > fit.threshold) for score in scores)
    assert fit.share == pytest.approx(truth.mean(), abs=0.02)


@pytest.mark.parametrize("values", [[3, 3, 3, 3], [0, 1, 2, 3], [0, 1, 1, 0]])
def test_scores_that_are_constant_reversed_or_useless_get_the_share(values):
    fit, scores = calibration_of(values, [True, True, False, False])
    assert fit.slope == 0 and fit.threshold == np.mean(values) and {score.probability for score in scores} == {0.5}


def test_a_blend_standardises_each_part_for_each_shared_seed():
    task = Task(("AD", "HC"), [Transcript("s", "0", "", "HC"), Transcript("s", "1", "", "AD")], [])

    def part(seeds, held_out, query):
        return (
            [Score("q", "a", seed, query + seed) for seed in seeds],
            [Score("s", str(n), seed, value) for seed in seeds for n, value in enumerate(held_out)],
        )

    def blend(*parts):
        scores, held_out = zip(*parts, strict=True)
        combination = Combination.fit(task, method("recipe"), held_out)
        return combination.blend(task, scores), combination.blend(task, held_out)

    fixed, constant = part([ANY_SEED], [10, 30], 41), part([0, 1, 2], [5, 5], 100)
    scores, held_out = blend(fixed, part([0, 1], [-1, 3], -7), constant)
    assert [(score.seed, score.answer) for score in scores] == [(0, 0), (1, 0)]
    assert margins(scores) == pytest.approx([(2 - 4) / 3, (2 - 3.5) / 3])
    assert margins(held_out) == pytest.approx([-2 / 3, 2 / 3] * 2)
    assert blend(fixed, fixed)[0] == [Score("q", "a", ANY_SEED, 2, 1)]


@pytest.mark.parametrize(
    "entry",
    [
        {"use": "da4icl", "gamma": "auto", "gamma_candidates": [3], "anchoring": "add"},
        {"use": "da4icl", "sub_retrieval": "random", "sub_exclude": "main", "pairs": 1, "anchoring": "replace"},
        {"use": "icl-semantic"},
        {"use": "tv-add", "layer": "auto", "pairs": 1},
        {"use": "delta-knn"},
        {"use": "probe"},
        {"use": "tfidf"},
        {"use": "bert-pool", "epochs": 1},
    ],
    ids=lambda entry: entry["use"],
)
def test_with_inner_folds_fixed_a_held_out_label_changes_no_score_of_its_fold(bench, encoder, monkeypatch, entry):
    monkeypatch.setattr(
        "da4icl.methods.task.fold_numbers", lambda support, *_: [n // 2 % 5 for n in range(len(support))]
    )
    settings, task = method(seeds=1, **entry), bench.task
    if settings.use == "bert-pool":
        task = replace(task, pretrained=Pretrained(ModelLock().pin(ModelSettings(name=str(encoder))), "cpu", 1))
    before, after = (
        np.array([margins(trial.held_out) for trial in trials(each, [settings])[0]])
        for each in (task, replace(task, support=flipped(task.support, ["s10"])))
    )
    assert (before[:, :4] == after[:, :4]).all()  # the first fold: s00, s01, s10 and s11
    assert (before[:, 4:] != after[:, 4:]).any()


@pytest.mark.figures
def test_gamma_auto_is_the_best_of_five_separate_studies_and_costs_little_to_change(llama):
    candidates, support = [0.0, 3.0, [8.0, 0.0], -1.0], transcripts("support", 20)
    fixed = [{"name": str(n), "use": "da4icl", "gamma": gamma} for n, gamma in enumerate(candidates)]
    make_study(llama, seeds=1, temperature=0, methods=fixed)
    numbers, tables = np.array(fold_numbers(support, ("AD", "HC"), 5)), []
    for fold in range(5):
        write_corpus("train.csv", np.array(support)[numbers != fold])
        write_corpus("test.csv", np.array(support)[numbers == fold])
        tables.append(predictions_of())
    curve = [
        (balanced_accuracy_score(own["label"], own["predicted"]), roc_auc_score(own["label"] == "AD", own["margin"]))
        for _, own in pd.concat(tables).groupby("method")
    ]
    best = int(np.lexsort(-np.round(curve, 9).T[::-1])[0])

    make_study(llama, 20, seeds=1, gamma="auto", gamma_candidates=candidates[1:], methods=["da4icl", *fixed])
    run_here()
    (choice,) = (
        own["whole"] for own in json.loads(next(Path("artifacts/tune").glob("*/choices.json")).read_text()).values()
    )
    assert np.allclose([(point["balanced_accuracy"], point["auroc"]) for point in choice["curve"]], curve)
    assert choice["chosen"]["gamma"] == candidates[best] and len(set(curve)) > 2
    table = read_results("predictions").pivot(index="id", columns="method", values="margin")
    assert table["da4icl"].tolist() == table[str(best)].tolist()
    assert read_results("tables/gamma_auto")["Chosen"].notna().tolist() == [n == best for n in range(4)]
    assert Path("results/figures/gamma_auto.png").exists()

    assert run_here("infer", calibrate=True)[1] == 0
    write_corpus("test.csv", transcripts("queries", 5))
    assert not any(job.artifact.facts["tokens"] for job in run_here("infer")[0] if job.rule == "tune")


def test_calibration_moves_the_answers_and_no_margin_and_the_report_scores_it(llama):
    recipe = {"name": "recipe", "use": "blend", "of": ["icl-zero", "tfidf"], "calibrate": True}
    make_study(llama, 20, 30, methods=["icl-zero", {"name": "c", "use": "icl-zero", "calibrate": True}, recipe])
    run_here()
    rows = dict(iter(read_results("predictions").groupby("method")))
    assert rows["c"]["margin"].tolist() == rows["icl-zero"]["margin"].tolist()
    assert rows["icl-zero"]["probability"].isna().all()
    brier = read_results("metrics").query("metric == 'brier' and subset == 'all'").set_index("method")
    assert list(brier.index) == ["c", "recipe", "majority-class"] and brier["mean"]["majority-class"] == 0.25
    for name in ("c", "recipe"):
        own = rows[name]
        assert ((own["predicted"] == "AD") == (own["margin"] > own["threshold"])).all()
        assert brier["mean"][name] == pytest.approx(brier_score_loss(own["label"] == "AD", own["probability"]))
        assert brier["ci_low"][name] < brier["mean"][name] < brier["ci_high"][name]
    assert all(words in Path("results/report.html").read_text() for words in ("Probabilities against", "Brier scores"))
    assert [len(job.parts) for job in jobs_named("tune")] == [1]  # the blend shares icl-zero's held-out scores


def test_a_killed_tuning_job_trains_no_fold_again(bench, encoder, monkeypatch):
    calls, fit, settings = [], training_loop.train_weights, method("bert-cls", seeds=1, epochs=1)
    task = replace(bench.task, pretrained=Pretrained(ModelLock().pin(ModelSettings(name=str(encoder))), "cpu", 1))

    def counted(*arguments):
        calls.append(1)
        if len(calls) == 4:
            raise KeyboardInterrupt
        return fit(*arguments)

    ((unbroken,),) = trials(task, [settings])
    monkeypatch.setattr(training_loop, "train_weights", counted)
    task = replace(task, cache=Cache(Path("kept")))
    with pytest.raises(KeyboardInterrupt):
        trials(task, [settings])
    ((resumed,),) = trials(task, [settings])
    assert margins(resumed.held_out) == margins(unbroken.held_out) and len(calls) == 6
    assert not any(Path("kept").rglob("*.safetensors"))


@given(st.integers(0, 999), st.integers(6, 60), st.sampled_from([3, 200]), st.sampled_from([0, 1, 30]))
def test_the_search_for_a_layer_fits_what_scikit_learn_would(seed, size, width, gap):
    draw, positive, kept = np.random.default_rng(seed), np.arange(size + 4) % 3 == 0, np.arange(size + 4) < size
    states = draw.normal(gap * positive[:, None], 1, (size + 4, width)) * draw.lognormal(0, 3, width)
    states = np.c_[states, np.full(size + 4, 0.1)].astype(np.float32)
    support = [Transcript("", "", "", "AD" if each else "HC") for each in positive[kept]]
    blocks = np.stack([states, draw.permutation(states)], axis=1)  # which settle at different steps
    for block, margins in zip(blocks.swapaxes(0, 1), probe._held_out_margins(blocks, positive, kept).T, strict=True):
        weights, intercept = linear.state_weights(Task(("AD", "HC"), support, []), block[kept], linear.logistic)
        assert margins == pytest.approx(block[~kept] @ weights + intercept, abs=1e-4)


@pytest.mark.parametrize(
    ("size", "entry", "message"),
    [
        (8, {"use": "tfidf", "calibrate": True}, "5 folds need 5 different people labelled AD, and there are only 4"),
        (10, {"use": "da4icl", "gamma": "auto"}, "labelled AD in an inner fold: 4, and da4icl needs 5"),
        (10, {"use": "blend", "of": ["probe", "tfidf"]}, "probe holds out part of the training set in an inner fold"),
        (20, {"use": "da4icl", "gamma": "auto", "gamma_candidates": [[1] * 5]}, "gamma has 5 values for 4 layers"),
        (20, {"use": "blend", "of": [{"use": "probe", "layer": 4}, "tfidf"]}, "layer 4 is too deep"),
        (20, {"use": "imported", "path": "other.csv", "calibrate": True}, "out-of-fold one for each training"),
    ],
)
def test_what_cannot_be_chosen_is_refused_before_any_model_work(llama, size, entry, message):
    write_table("other.csv", [("id", "margin"), *((t.id, 1) for t in transcripts("queries", 4))])
    make_study(llama, size, methods=[entry])
    with pytest.raises(StudyError, match=message):
        run_here()
    assert {folder.name for folder in Path("artifacts/memo").glob("*/")} <= {"models"}  # which only describes it
