"""Every in-context method against the plain reference loop."""

import numpy as np
import pytest
import reference
import tiny
import torch
from helpers import LABELS, SMALL_MODEL, Bench, margins, method, paper_margins
from reference import Reference
from transformers import AutoTokenizer

from da4icl.methods.task import demos_for
from da4icl.target import NO_ANSWER

TOLERANCE = 1e-4  # ten times tighter than the promise, since anchoring moves some tiny models little


@pytest.mark.parametrize("family", tiny.CONFIGS)
def test_da4icl_agrees_on_every_family(family, model_of, tmp_path, caplog):
    caplog.set_level("INFO")
    bench = Bench(model_of(family), tmp_path)
    anchored, plain = margins(bench, method("da4icl")), margins(bench, method("icl-dcr"))
    assert anchored == pytest.approx(paper_margins(bench, model_of(family)), abs=TOLERANCE)
    assert anchored != pytest.approx(plain, abs=TOLERANCE)
    assert ("Prefix reuse is off" in caplog.text) == (family in ("phi3", "bloom"))


def test_da4icl_agrees_on_the_real_small_model(tmp_path):
    short = {"system": "Classify.", "demo": "{text} -> {label}", "query": "{text} ->"}
    bench = Bench(SMALL_MODEL, tmp_path, support=10, queries=2, lengths={"shortest": 2, "longest": 6}, **short)
    assert margins(bench, method("da4icl")) == pytest.approx(paper_margins(bench, SMALL_MODEL), abs=1e-3)


def test_labels_that_share_their_first_tokens(llama, tmp_path):
    bench = Bench(llama, tmp_path, labels={"AD": "the mother is falling", "HC": "the mother is drying"})
    assert bench.prompter.decode(bench.prompter.shared) == " the mother is"
    assert margins(bench, method("da4icl")) == pytest.approx(paper_margins(bench, llama), abs=TOLERANCE)


@pytest.fixture(scope="module")
def bench(llama, tmp_path_factory):
    return Bench(llama, tmp_path_factory.mktemp("memo"), support=18)


@pytest.fixture(scope="module")
def ref(llama):
    return Reference(llama)


def test_gamma_zero_is_plain_dcr_and_one_is_not(bench):
    plain = margins(bench, method("icl-dcr"))
    assert margins(bench, method("da4icl", gamma=0)) == plain
    assert margins(bench, method("da4icl", gamma=1)) != pytest.approx(plain, abs=1e-3)


RETRIEVALS = ("dcr", "random", "semantic")
VARIANTS = [
    *({"retrieval": main, "sub_retrieval": sub} for main in RETRIEVALS for sub in RETRIEVALS),
    {"anchoring": "add"},
    {"anchoring": "replace"},
    {"vectors": "shuffled"},
    {"vectors": "none"},
    {"mu": "prompt"},
    {"sub_exclude": "main"},
    {"sub_exclude": "main", "retrieval": "random", "sub_retrieval": "random"},
    {"sub_exclude": "main", "sub_retrieval": "random"},
    {"order": "far_first"},
    {"order": "shuffled"},
    {"gamma": [0.5, 0, -0.3, 2]},
]


@pytest.mark.parametrize("options", VARIANTS, ids=str)
def test_anchored_variants(bench, ref, options):
    settings = method("da4icl", **options)
    prepared, task, prompter = bench.prepare(settings), bench.task, bench.prompter
    queries = {query.id: query for query in task.queries}
    mu = ref.mu([prompter.build([], t).tokens for t in task.support], len(prompter.head))
    for score, question in zip(settings.score(task, prepared).scores, settings.questions(task, prepared), strict=True):
        query = queries[score.id]
        demos = task.transcripts(demos_for(prepared.demos, query, score.seed))
        sources = settings.vector_sources(task, prepared, question)
        vectors = [None] * 8
        if settings.vectors != "none":
            ids, donors = [demo.id for demo in demos], [source.id for source in sources]
            assert sorted(donors) == sorted(ids)
            assert {a == b for a, b in zip(ids, donors, strict=True)} == {settings.vectors == "own"}
            for place, (donor, subs) in enumerate(sources):
                assert not set(subs) & (set(ids) if settings.sub_exclude == "main" else {donor})
                sub_prompt = prompter.build([task.by_id[id_] for id_ in subs], task.by_id[donor], as_demo=True)
                vectors[place] = ref.vector(sub_prompt.tokens)
        prompt = prompter.build(demos, query)
        scale = None if settings.mu == "prompt" else mu
        edit = reference.anchoring(prompt.anchors, vectors, settings.gamma, scale, settings.anchoring)
        assert score.margin == pytest.approx(ref.margin(prompt.tokens, prompter.deciding, edit), abs=TOLERANCE)


@pytest.mark.parametrize("use", ["icl-random", "icl-semantic"])
@pytest.mark.parametrize("pairs", range(5))
def test_plain_icl(bench, ref, use, pairs):
    settings = method(use, pairs=pairs)
    prepared, task = bench.prepare(settings), bench.task
    score = settings.score(task, prepared).scores[-1]
    demos = task.transcripts(demos_for(prepared.demos, task.queries[-1], score.seed)) if pairs else []
    assert [demo.label for demo in demos] == ["AD", "HC"] * pairs
    logits = ref.run(bench.prompter.build(demos, task.queries[-1]).tokens)[0]
    positive, negative = bench.prompter.deciding
    assert score.margin == pytest.approx(float(logits[positive] - logits[negative]), abs=TOLERANCE)
    assert score.label_mass == pytest.approx(float(logits.softmax(0)[[positive, negative]].sum()), rel=1e-3)


@pytest.mark.parametrize("retrieval", RETRIEVALS)
@pytest.mark.parametrize(("use", "layer", "block"), [("tv-add", "last", 3), ("tv-add", 1, 1), ("tv-replace", 2, 2)])
def test_task_vector_baselines(bench, ref, use, layer, block, retrieval):
    settings = method(use, layer=layer, retrieval=retrieval)
    prepared, task, prompter = bench.prepare(settings), bench.task, bench.prompter
    score = settings.score(task, prepared).scores[-1]
    *demos, pseudo = task.transcripts(demos_for(prepared.demos, task.queries[-1], score.seed))
    assert len(demos) == 8 and pseudo not in demos
    v, s = ref.vector(prompter.build(demos, pseudo).tokens)[block], {"tv-add": 0.5, "tv-replace": 1}[use]

    def edit(number, states):
        if number == block:
            states[-1] = (1 - s) * states[-1] + s * v

    expected = ref.margin(prompter.build([], task.queries[-1]).tokens, prompter.deciding, edit)
    assert score.margin == pytest.approx(expected, abs=TOLERANCE)


def test_layer_auto_scores_with_the_layer_that_it_reports(bench):
    settings = method("tv-add", layer="auto", pairs=1)
    scored = settings.score(bench.task, bench.prepare(settings))
    fixed = margins(bench, method("tv-add", layer=scored.facts["layer"], pairs=1))
    assert [score.margin for score in scored.scores] == fixed


@pytest.mark.parametrize("retrieval", ["random", "dcr"])
def test_ensemble_is_the_vote_of_its_members(bench, ref, retrieval):
    settings = method("icl-ensemble", retrieval=retrieval, temperature=0, seeds=1)
    prepared, task = bench.prepare(settings), bench.task
    for query, score in zip(task.queries, settings.score(task, prepared).scores, strict=True):
        sets = [demos_for(prepared.demos, query, 0, member) for member in range(5)]
        assert len(set(sets)) > 1
        assert (len({frozenset(demos) for demos in sets}) == 1) == (retrieval == "dcr")
        prompts = [bench.prompter.build(task.transcripts(demos), query).tokens for demos in sets]
        share = np.mean([ref.margin(tokens, bench.prompter.deciding) > 0 for tokens in prompts])
        assert (score.margin, score.answer) == (pytest.approx(share - 0.5), share > 0.5)


def test_generate_keeps_the_margin_and_counts_noise_as_unreadable(bench):
    settings = method("da4icl", decode="generate", seeds=1)
    scores = settings.score(bench.task, bench.prepare(settings)).scores
    assert [score.margin for score in scores] == pytest.approx(margins(bench, method("da4icl")), abs=TOLERANCE)
    assert {score.answer for score in scores} == {NO_ANSWER}


def test_generate_reads_the_label_that_the_real_model_writes(tmp_path):
    short = {"system": "Classify.", "demo": "{text} -> {label}", "query": "{text} ->"}
    bench = Bench(SMALL_MODEL, tmp_path, support=6, queries=2, lengths={"shortest": 2, "longest": 4}, **short)
    settings = method("icl-semantic", pairs=3, decode="generate", temperature=0, seeds=1)
    prepared, model = bench.prepare(settings), Reference(SMALL_MODEL).model
    scores = settings.score(bench.task, prepared).scores
    for query, score in zip(bench.task.queries, scores, strict=True):
        tokens = bench.prompter.build(bench.task.transcripts(demos_for(prepared.demos, query, 0)), query).tokens
        output = model.generate(torch.tensor([tokens.tolist()]), max_new_tokens=6, do_sample=False)[0, len(tokens) :]
        text = AutoTokenizer.from_pretrained(SMALL_MODEL).decode(output).strip()
        assert score.answer != NO_ANSWER and text.startswith(LABELS["AD" if score.answer else "HC"])
