"""What `report: {layers: true}` reads and shows, against a plain Transformers loop and scikit-learn."""

from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
import reference
import torch
from helpers import Bench, engine_for, method
from phrases import said
from reference import Reference
from scipy.special import softmax
from sklearn.metrics import roc_auc_score
from studies import SHORT_PROMPT, make_study, planned_jobs, read_results, run_here

from da4icl.config.loading import parse_settings
from da4icl.engine.passes import Change, Edit, EditEffects, LabelLogits, LensLogits, Pass
from da4icl.evaluation.tables import layer_table
from da4icl.report import paper_figures

GAMMA = (1.0, 0.2, 0.0, 1.0)
LABELS = (5, 6)


def measured(edit, anchors, vectors):
    """A reference edit that also notes its effects, (anchors, blocks, 2)."""
    effects = np.zeros((len(anchors), len(GAMMA), 2))

    def measuring(block, states):
        before = states[list(anchors)].clone()
        edit(block, states)
        for number, (h, anchor, vector) in enumerate(zip(before, anchors, vectors, strict=True)):
            v = vector[block]
            effects[number, block] = v @ h / v.norm() / h.norm(), states[anchor].norm() / h.norm()

    return measuring, effects


@torch.no_grad()
def plain_lens(ref, tokens, edit, labels):
    """The labels' logits from the model itself, with each block's state put in the last block's place."""
    rows = []
    for state in ref.run(tokens, edit)[1][:, -1]:

        def put_last(block, states, state=state):
            if block == len(ref.blocks) - 1:
                states[-1] = state

        rows.append(ref.run(tokens, put_last)[0][list(labels)].numpy())
    return np.array(rows)


# Gemma-2 caps its logits, GPT-2 has other names, and Bloom cannot share prefixes.
@pytest.mark.parametrize(("family", "how"), [("gemma2", "project"), ("gpt2", "add"), ("bloom", "project")])
def test_anchors_in_a_shared_prefix_are_read_at_no_cost(family, how, model_of, tmp_path):
    draw = np.random.RandomState(0)
    vectors, mu = draw.normal(size=(3, 4, 32)).astype(np.float32), np.full(4, 3, np.float32)
    edits = tuple(Edit(n, Change(how, GAMMA, vector, mu)) for n, vector in zip((3, 7, 12), vectors, strict=True))
    trunk = draw.randint(10, 500, 10)
    prompts = [np.r_[trunk, first, draw.randint(10, 500, 6)].astype(np.int32) for first in (10, 11, 12)]
    plain = [Pass(tokens, (LabelLogits(*LABELS),), edits) for tokens in prompts]
    # The prefix is computed by the first pass, which does not ask about its anchors.
    watched = [replace(run, reads=(*run.reads, LensLogits(LABELS), EditEffects())) for run in plain[1:]]
    without, engine = (engine_for(model_of(family), tmp_path / name) for name in ("without", "with"))
    expected = without.run(plain)
    _, *readings = engine.run([plain[0], *watched])
    assert engine.tokens == without.tokens

    ref = Reference(model_of(family))
    for run, (logits, lens, effects), (plain_logits,) in zip(watched, readings, expected[1:], strict=True):
        anchored = [edit.position for edit in edits], torch.tensor(vectors)
        edit, plain_effects = measured(reference.anchoring(*anchored, GAMMA, mu, how), *anchored)
        assert lens.reshape(4, 2) == pytest.approx(plain_lens(ref, run.tokens, edit, LABELS), abs=1e-4)
        assert effects.reshape(3, 4, 2) == pytest.approx(plain_effects, abs=1e-4)
        assert logits == pytest.approx(plain_logits, abs=1e-6)

    # With its neighbours in the memo, a pass computes the prefix itself.
    (alone,) = without.run(watched[-1:])
    assert np.concatenate(alone) == pytest.approx(np.concatenate(readings[-1]), abs=1e-4)


def test_among_three_classes_the_last_blocks_lens_is_the_score(llama, tmp_path):
    labels = {"AD": "the mother is falling", "HC": "the mother is drying", "X": "the boy"}
    bench = Bench(llama, tmp_path, support=6, labels=labels, **SHORT_PROMPT)
    anchored = method("da4icl", seeds=1, retrieval="random", pairs=1, vectors="none", mu="prompt")
    prepared = bench.prepare(anchored)
    assert all(score.layers is None for score in anchored.score(bench.task, prepared).scores)
    task = replace(bench.task, frozen=replace(bench.task.model, reads_layers=True))
    for score in anchored.score(task, prepared).scores:
        assert score.layers.lens.shape == (4, 3)
        assert score.layers.lens[-1] == pytest.approx(score.values, abs=1e-4)
        assert score.layers.effects[:, 0] == pytest.approx(1)


def test_the_table_takes_each_seeds_auroc_over_the_labelled_queries():
    draw = np.random.RandomState(0)
    truth = np.array(list("ABC" * 4))
    transcripts = pd.DataFrame({"corpus": "c", "id": range(13), "label": [*truth, None]})
    lens, cosines = draw.normal(size=(2, 13, 5, 3)), draw.normal(size=(2, 13, 5))
    readings = pd.DataFrame(
        {"id": n, "seed": seed, "lens": lens[seed, n].flatten(), "cosine": cosines[seed, n]}
        for seed in range(2)
        for n in range(13)
    ).assign(corpus="c", method="m", draw=None, rescale=None, readout=None, attention=None)
    table = layer_table(readings, transcripts, "ABC")
    areas = [
        [roc_auc_score(truth, softmax(lens[seed, :12, block], -1), multi_class="ovr") for block in range(5)]
        for seed in range(2)
    ]
    assert list(table["lens_auroc"]) == pytest.approx(np.mean(areas, 0))
    assert list(table["cosine"]) == pytest.approx(cosines.mean((0, 1)))
    assert table[["rescale", "readout_auroc"]].isna().all(axis=None)
    assert layer_table(readings, transcripts.assign(label="A"), "ABC")["lens_auroc"].isna().all()


def sentence_for(entries, columns_by_method, **config):
    settings = parse_settings({"methods": entries} | config)
    by_method = {
        name: pd.DataFrame({"corpus": "c", "id": ["a", "b"], "seed": 0} | columns)
        for name, columns in columns_by_method.items()
    }
    target = settings.prediction_target
    methods = {method.name: method for method in settings.methods}
    results = SimpleNamespace(settings=settings, target=target, primary="", methods=methods, by_method=by_method)
    return said("sentences.j2", "anchoring_effect", results=results, paper_figures=paper_figures) or None


def test_the_sentence_needs_controls_that_differ_in_nothing_else():
    control = {"name": "none", "use": "da4icl", "vectors": "none"}
    margins = {"da4icl": {"margin": [1.6, 0.3]}, "icl-dcr": {"margin": [1, 1]}, "none": {"margin": [1.601, 0.2996]}}
    assert sentence_for(["da4icl", "icl-dcr", control], margins) == (
        "Anchoring moved a query's margin by 0.65 on average (da4icl against icl-dcr), "
        "and the task vectors account for 0.0007 (against none)."
    )
    assert "0.65" in sentence_for(["da4icl", {"name": "icl-dcr", "use": "da4icl", "gamma": 0}, control], margins)
    assert sentence_for(["da4icl", "icl-dcr"], margins) is None
    assert sentence_for(["da4icl", "icl-dcr", control | {"gamma": 0.5}], margins) is None
    assert sentence_for(["da4icl", {"use": "icl-dcr", "order": "far_first"}, control], margins) is None

    # Among three classes it follows the class that the plain method favours, also where that loses its lead.
    plain = {"score_A": [2, 0], "score_B": [1, 0], "score_C": [0, 1]}
    scores = {"icl-dcr": plain, "da4icl": plain | {"score_B": [3, 0]}, "none": plain | {"score_B": [2.5, 0]}}
    sentence = sentence_for(["da4icl", "icl-dcr", control], scores, labels=[{"name": name} for name in "ABC"])
    assert "by 1.00 on average" in sentence and "account for 0.25" in sentence


def test_a_study_with_folds_and_a_further_corpus(llama):
    few = {"retrieval": "semantic", "pairs": 1}
    anchored = {"use": "da4icl", "sub_retrieval": "semantic"} | few
    methods = [anchored, {"use": "icl-semantic"} | few, anchored | {"name": "none", "vectors": "none"}]
    methods += [{"use": "icl-zero", "readout": "states"}, {"use": "tv-add"} | few]
    make_study(llama, 20, 4, seeds=1, folds=2, methods=methods, report={"layers": True})
    run_here()
    layers = read_results("layers").set_index(["corpus", "method", "block"])
    assert len(layers) == 2 * 5 * 4
    metrics = read_results("metrics").query("metric == 'auroc' and subset == 'all'").set_index(["corpus", "method"])
    for (corpus, name), row in layers.xs(3, level="block").iterrows():
        assert np.isnan(row["readout_auroc"]) == (name != "icl-zero")
        assert np.isnan(row["rescale"]) == name.startswith("icl-")
        assert (0 < row["anchor_attention"] < 1) == (name not in ("icl-zero", "tv-add"))
        if name != "icl-zero":
            assert row["lens_auroc"] == pytest.approx(metrics.loc[(corpus, name), "mean"])
    assert list(Path("results/figures").glob("layers.*"))
    assert "Anchoring moved a query's margin" in Path("results/summary.txt").read_text()

    ran, tokens = run_here("infer", report={"layers": False})
    assert tokens == 0 and ran
    scoring = [job for job in planned_jobs(report={"layers": False}) if job.rule == "score"]
    assert scoring and all(
        pd.read_parquet(file).empty for job in scoring for file in job.artifact.folder.glob("layers*")
    )
