"""`readout: states`, against a plain Transformers loop with scikit-learn."""

import pickle
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import reference
from helpers import Bench, method, prompter_for, sentence, transcripts
from inline import inputs_of
from reference import Reference
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import StratifiedGroupKFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from studies import (
    SHORT_PROMPT,
    flipped,
    make_cohort,
    make_study,
    planned_jobs,
    read_results,
    run_here,
    scores_of,
    write_corpus,
)

from da4icl import Classifier
from da4icl.commands.explain import explain
from da4icl.commands.predict import predict
from da4icl.config.loading import parse_settings
from da4icl.errors import StudyError
from da4icl.fitting.scoring import score_together, with_choice
from da4icl.methods.preparing import fit, prepare
from da4icl.methods.registry import caveats_of
from da4icl.methods.task import ANY_SEED, FrozenModel, Task
from da4icl.report.about_methods import Titles, paper_rows
from da4icl.study.estimates import ModelSizes, Sizes, job_tokens

SHORT = {"shortest": 3, "longest": 8}
STATES = {"name": "states", "use": "da4icl", "readout": "states"}


@pytest.fixture(scope="module")
def bench(llama, tmp_path_factory):
    return Bench(llama, tmp_path_factory.mktemp("memo"), support=14, lengths=SHORT, **SHORT_PROMPT)


def scored(task, settings, folder):
    (result,) = score_together(task, [(settings, prepare(task, settings, fit(task, settings, folder)))])
    return result.scores


def plain_states(ref, prompter, support, queries, anchored):
    """Each query's states at its arrow after its DCR demos, from the texts on. Only tokenising is the package's."""
    by_id = {t.id: t for t in support}

    def retrieve(centre):
        rows = [(t.id, t.label, t.length, t.embedding) for t in [centre, *support]]
        return [by_id[id_] for id_ in reference.dcr(rows[0], [r for r in rows[1:] if r[0] != centre.id], ["AD", "HC"])]

    if anchored:
        mu = ref.mu([prompter.build([], t).tokens for t in support], len(prompter.head))
        vectors = {t.id: ref.vector(prompter.build(retrieve(t), t, as_demo=True).tokens) for t in support}
    for query in queries:
        demos = retrieve(query)
        prompt = prompter.build(demos, query)
        edit = None
        if anchored:
            edit = reference.anchoring(prompt.anchors, [vectors[demo.id] for demo in demos], [1, 0.2, 0.2, 1], mu)
        yield ref.run(prompt.tokens, edit)[1][:, -1].double().numpy()


def mean_log_odds(known, truth, new):
    known, new = np.array(known), np.array(new)
    regression = make_pipeline(StandardScaler(), LogisticRegression(class_weight="balanced", tol=1e-9, max_iter=5000))
    blocks = range(known.shape[1])
    return np.mean([regression.fit(known[:, block], truth).decision_function(new[:, block]) for block in blocks], 0)


@pytest.mark.parametrize("use", ["icl-dcr", "da4icl"])
def test_it_agrees_with_a_plain_loop(use, bench, llama, tmp_path):
    ref, support = Reference(llama), bench.task.support
    labels = np.array([t.label for t in support])
    splitter = StratifiedGroupKFold(5, shuffle=True, random_state=0)
    known, truth = [], []
    for kept, held_out in splitter.split(labels, labels, [t.id for t in support]):
        inner = [support[n] for n in kept], [support[n] for n in held_out]
        known += plain_states(ref, bench.prompter, *inner, use == "da4icl")
        truth += list(labels[held_out] == "AD")
    new = list(plain_states(ref, bench.prompter, support, bench.task.queries, use == "da4icl"))
    scores = scored(bench.task, method(use, readout="states"), tmp_path)
    assert [score.margin for score in scores] == pytest.approx(mean_log_odds(known, truth, new), abs=1e-3)


def test_three_classes_are_read_at_the_arrow_though_their_labels_share_tokens(bench, llama, tmp_path):
    labels = {"A": "the mother is falling", "B": "the mother is drying", "C": "the boy"}
    prompter = prompter_for(llama, labels, **SHORT_PROMPT)
    assert prompter.shared
    support = [replace(t, label="ABC"[n % 3]) for n, t in enumerate(transcripts("support", 16))]
    task = Task(tuple(labels), support, bench.task.queries, FrozenModel(prompter, bench.engine))
    ref = Reference(llama)
    known, new = ([ref.vector(prompter.build([], t).tokens).double() for t in part] for part in (support, task.queries))
    scores = scored(task, method("icl-zero", readout="states"), tmp_path)
    expected = mean_log_odds(known, [t.label for t in support], new)
    assert np.array([score.values for score in scores]) == pytest.approx(expected, abs=1e-3)


@pytest.mark.parametrize("settings", [{}, {"retrieval": "random", "sub_retrieval": "semantic", "pairs": 2}])
def test_no_transcript_has_its_own_person_as_a_demo_or_sub_demo(settings, bench, tmp_path, monkeypatch):
    """Each person's second visit is a copy of the first, which retrieval would take before any other."""
    visits = [replace(t, id=f"{t.id}-{visit}", group=t.id) for t in bench.task.support for visit in (1, 2)]
    anchored = method("da4icl", readout="states", **settings)
    seen = []
    vector_sources = type(anchored).vector_sources

    def watched(self, task, prepared, question):
        sources = vector_sources(self, task, prepared, question)
        shown = {demo.id for demo in question.demos}
        shown |= {id_ for source in sources for id_ in (source.id, *source.sub_demos)}
        seen.append((question.query, question.seed, {id_.partition("-")[0] for id_ in shown}))
        return sources

    monkeypatch.setattr(type(anchored), "vector_sources", watched)
    fit(replace(bench.task, support=visits), anchored, tmp_path)
    seeds = [0, 1] if settings else [ANY_SEED]
    assert sorted((query.id, seed) for query, seed, _ in seen) == [(t.id, seed) for t in visits for seed in seeds]
    assert all(people and query.group not in people and query.label is None for query, _, people in seen)


def test_several_methods_share_one_caveat():
    entries = [{"name": name, "use": "icl-dcr", "readout": "states"} for name in "abc"]
    methods = parse_settings({"methods": [*entries, "tfidf", "spz"]}).methods
    of_states, of_spz = caveats_of(*methods)
    assert of_states.startswith("a reads the model's hidden states") and of_states.endswith("The same holds for b, c.")
    assert of_spz.startswith("spz is a reconstruction") and "The same" not in of_spz
    assert caveats_of(*methods[:2], *methods) == [of_states, of_spz]  # as `compare` has them, from two runs


def test_a_prompt_runs_once_for_its_hidden_states_and_its_label_logits(bench, tmp_path):
    settings = method("icl-zero", readout="states")
    prepared = fit(bench.task, settings, tmp_path)
    (query,) = transcripts("new", 1)
    before = bench.engine.tokens
    settings.score(replace(bench.task, queries=[query]), prepared)
    assert 0 < bench.engine.tokens - before <= bench.prompter.size([], query)


def test_each_gamma_and_each_seed_has_a_readout_of_its_own(bench, tmp_path):
    def margins(settings, prepared):
        return [(s.seed, s.margin) for s in settings.score(bench.task, prepare(bench.task, settings, prepared)).scores]

    drawn = {"readout": "states", "retrieval": "random", "pairs": 1, "vectors": "none"}
    auto = method("da4icl", gamma="auto", gamma_candidates=[2], **drawn)
    prepared = fit(bench.task, auto, tmp_path / "auto")
    assert len(list(prepared.weights.iterdir())) == 4
    for gamma in (0, 2):
        fixed = method("da4icl", seeds=1, gamma=gamma, **drawn)
        alone = margins(fixed, fit(bench.task, fixed, tmp_path / str(gamma)))
        assert [pair for pair in margins(with_choice(auto, {"gamma": gamma}), prepared) if pair[0] == 0] == alone


def test_too_few_people_for_inner_folds_are_reported_before_any_model_work(llama):
    make_study(llama, 8, methods=[{"use": "icl-zero", "readout": "states"}])
    with pytest.raises(StudyError, match=r"5 folds need 5 different people.*`readout: states`"):
        run_here("validate")


def test_settings_that_cannot_hold_are_dropped_from_the_defaults_and_refused_in_an_entry():
    others = ["icl-ensemble", "tv-add", "delta-knn", {"name": "labels", "use": "icl-dcr", "readout": "labels"}]
    settings = parse_settings({"readout": "states", "decode": "generate", "methods": ["da4icl", "icl-zero", *others]})
    ways = [(entry.readout, entry.decode) for entry in settings.methods]
    assert ways == 2 * [("states", "margin")] + 4 * [("labels", "generate")]
    assert parse_settings(settings.model_dump(mode="json")) == settings
    with pytest.raises(StudyError, match=r"methods\[0\].decode: with `readout: states` no text is generated"):
        method("da4icl", readout="states", decode="generate")
    with pytest.raises(StudyError, match=r"methods\[0\].readout: tv-add has no readout of states"):
        method("tv-add", readout="states")


def test_it_is_marked_as_ours_and_has_no_row_in_the_papers_tables():
    settings = parse_settings({"temperature": 0, "methods": [STATES, "icl-dcr"]})
    assert paper_rows(settings) == {"icl/dcr/4": "icl-dcr"}
    assert Titles(settings.methods)("states beats icl-dcr") == "states (our readout) beats icl-dcr"
    assert [len(caveats_of(entry)) for entry in settings.methods] == [1, 0]


def test_in_a_study_a_twin_costs_no_token_and_a_querys_label_changes_nothing(llama):
    def margins():
        return pd.read_parquet(scores_of("states"))[["id", "margin", "answer"]]

    make_study(llama, 14, 3, seeds=1, methods=[STATES, {"use": "icl-zero", "readout": "states"}])
    ran, _ = run_here("score")
    zero_shot = next(job for job in ran if job.rule == "train" and job.parts[0].method.use == "icl-zero")
    assert zero_shot.artifact.facts["tokens"] == 0  # the passes that gave φ have read its hidden states
    before = margins()
    twins = [{"use": "da4icl", "calibrate": True}, "icl-zero"]
    assert run_here("score", methods=twins)[1] == 0
    jobs = planned_jobs(methods=[*twins, STATES])
    training, tuning = (job for job in jobs if job.rule in ("train", "tune"))
    assert str(training.artifact.path / "node.json") in inputs_of(jobs, tuning)  # which leaves its passes in the cache

    queries = transcripts("queries", 3)
    write_corpus("test.csv", flipped(queries, [query.id for query in queries]))
    ran, _ = run_here("score")
    assert "score" in [job.rule for job in ran] and margins().equals(before)


def test_a_cohort_with_redrawn_folds_is_blended_explained_and_predicted_as_the_estimator_does(llama):
    states = STATES | {"retrieval": "random", "sub_retrieval": "semantic", "pairs": 1}
    blend = {"name": "both", "use": "blend", "of": [{"use": "icl-zero", "readout": "states"}, "tfidf"], "seeds": 1}
    make_cohort(llama, 28, folds=2, seeds=2, redraw_folds=True, methods=[states, blend | {"calibrate": True}])
    run_here()
    rows = read_results("predictions").set_index(["method", "id", "seed"]).sort_index()
    assert len(rows) == 28 * 3 and rows.loc["both", "probability"].between(0, 1).all()
    assert not Path("results/layers.csv").exists() and not Path("results/tables/table_1.csv").exists()

    explained = explain("s03", name="states", seed=1, with_influence=True)
    assert np.mean(explained["block_scores"]) == pytest.approx(rows.loc[("states", "s03", 1), "margin"])
    assert "ours" in explained["note"] and len(explained["demo_influence"]) == 2

    support, new = transcripts("support", 28), {"a": sentence(1), "b": sentence(2)}
    texts = pd.Series({t.id: t.text for t in support})
    classifier = Classifier(states, "config.yaml", cache=".").fit(texts, [t.label for t in support])
    leads = -pickle.loads(pickle.dumps(classifier)).decision_function(list(new.values()))
    assert list(predict(texts=new, method="states")["margin"]) == pytest.approx(leads, abs=1e-3)


def test_the_estimate_counts_the_inner_folds_prompts(llama):
    make_study(llama, 20, 3, seeds=1)
    model = ModelSizes(query=100, demo=100, longest=900, info=prompter_for(llama).info)
    sizes = Sizes(support=20, queries=3, models={str(llama): model})

    def tokens(*methods):
        jobs = planned_jobs(methods=list(methods))
        return sum(job_tokens(job, sizes) for job in jobs if job.loads_model and job.rule != "embed")

    a_prompt = tokens("icl-dcr") / 3
    assert tokens("da4icl") == (3 + 20) * a_prompt
    # Each support transcript is a query in one inner fold, and has a vector in the other four.
    assert tokens(STATES) == tokens("da4icl") + 5 * 20 * a_prompt
