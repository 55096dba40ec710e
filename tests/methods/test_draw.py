"""The setting `draw`: random demos for each query, or for all the queries of a seed."""

from dataclasses import replace
from pathlib import Path

import pytest
from helpers import Bench, method, transcripts
from reference import Reference
from studies import make_study, run_here, table_text

from da4icl.config.loading import parse_settings
from da4icl.findings import Findings
from da4icl.hashing import uniform
from da4icl.methods.demos import choose_demos
from da4icl.methods.preparing import prepare
from da4icl.methods.registry import caveats_of
from da4icl.methods.task import Prepared, Task, by_seed, demos_for, inner_tasks
from da4icl.report.about_methods import paper_rows

TASK = Task(("AD", "HC"), transcripts("support", 30), transcripts("queries", 6))


@pytest.fixture(scope="module")
def bench(llama, tmp_path_factory):
    return Bench(llama, tmp_path_factory.mktemp("memo"), queries=4)


def ids_of(demos):
    return [demo.id for demo in demos]


def scores_of(bench, use, **settings):
    scorer = method(use, **settings)
    return scorer.score(bench.task, prepare(bench.task, scorer, Prepared())).scores


@pytest.mark.parametrize("draw", ["query", "seed"])
def test_demos_and_the_pseudo_query_are_those_with_the_least_hashes(draw):
    chosen = choose_demos(TASK, method("tv-add", draw=draw, pairs=2).needs.demos)
    for query in TASK.queries:
        text = query.text if draw == "query" else ""
        ranked = sorted(TASK.support, key=lambda t: uniform(1, "demos main 0", text, t.id))
        patients, controls = ([t.id for t in ranked if t.label == label] for label in TASK.labels)
        demos = [patients[0], controls[0], patients[1], controls[1]]
        pseudo_query = min(TASK.by_id.keys() - demos, key=lambda id_: uniform(1, "pseudo_query", text, id_))
        assert ids_of(demos_for(chosen, query, 1)) == [*demos, pseudo_query]


@pytest.mark.parametrize("order", ["listed", "shuffled"])
def test_each_seed_and_member_has_one_draw_whatever_the_queries(order):
    index = method("icl-ensemble", draw="seed", members=3, order=order).needs.demos
    chosen = choose_demos(TASK, index)
    draws = {(slot.seed, slot.member, demos) for slot, demos in chosen.items()}
    assert len(draws) == len(set(chosen.values())) == 2 * 3
    assert choose_demos(replace(TASK, queries=TASK.queries[3:]), index).items() <= chosen.items()


def test_each_fold_draws_from_its_own_support_set():
    index = method("tv-add", draw="seed").needs.demos
    for outer in inner_tasks(TASK):
        for task in (outer, *inner_tasks(outer)):
            draws = set(choose_demos(task, index).values())
            assert len(draws) == 2
            assert {demo.id for demos in draws for demo in demos} <= task.by_id.keys() - {q.id for q in task.queries}


def test_retrieved_demos_stay_and_share_the_pseudo_query_unless_it_is_among_them(bench):
    for_query, for_seed = (
        choose_demos(bench.task, method("tv-add", retrieval="semantic", pairs=2, draw=draw).needs.demos)
        for draw in ("query", "seed")
    )
    for slot, (*demos, pseudo_query) in for_seed.items():
        assert tuple(demos) == for_query[slot][:-1]
        ranked = sorted(bench.task.by_id, key=lambda id_: uniform(slot.seed, "pseudo_query", "", id_))
        assert pseudo_query.id == next(id_ for id_ in ranked if id_ not in ids_of(demos))


def test_margins_after_a_shared_prefix_are_a_plain_loops(bench, llama):
    chosen = choose_demos(bench.task, method("icl-random", draw="seed", pairs=2).needs.demos)
    plain = Reference(llama)
    queries = {query.id: query for query in bench.task.queries}
    for score in scores_of(bench, "icl-random", draw="seed", pairs=2):
        demos = bench.task.transcripts(demos_for(chosen, bench.task.queries[0], score.seed))
        tokens = bench.prompter.build(demos, queries[score.id]).tokens
        assert score.margin == pytest.approx(plain.margin(tokens, bench.prompter.deciding), abs=1e-4)


@pytest.mark.parametrize(
    ("entry", "has_effect"),
    [
        ({"use": "icl-random"}, True),
        ({"use": "da4icl", "retrieval": "random"}, True),
        ({"use": "tv-add", "retrieval": "dcr"}, True),
        ({"use": "icl-zero"}, False),
        ({"use": "da4icl", "sub_retrieval": "random"}, False),
        ({"use": "icl-ensemble", "retrieval": "dcr"}, False),
    ],
)
def test_only_a_method_that_draws_gets_another_key_or_leaves_the_papers_row(entry, has_effect):
    def rows(entry, **defaults):
        return paper_rows(parse_settings({"methods": [entry | {"name": "m"}], **defaults}))

    usual, shared = method(**entry), method(**entry, draw="seed")
    assert (usual.key != shared.key) == has_effect
    assert (not rows(entry | {"draw": "seed"})) == has_effect
    assert rows(entry, draw="seed") == rows(entry)
    assert usual.needs.sub_demos == shared.needs.sub_demos


@pytest.mark.parametrize(
    ("use", "settings", "is_constant"),
    [
        ("tv-replace", {}, True),
        ("tv-add", {"strength": 1}, True),
        ("tv-replace", {"retrieval": "semantic", "pairs": 0}, True),
        ("tv-replace", {"draw": "query"}, False),
        ("tv-replace", {"retrieval": "semantic"}, False),
        ("tv-replace", {"layer": 1}, False),
        ("tv-add", {}, False),
    ],
)
def test_a_method_has_the_caveat_where_its_margin_is_constant(bench, use, settings, is_constant):
    settings = {"draw": "seed", "pairs": 1} | settings
    margins = [[score.margin for score in scores] for scores in by_seed(scores_of(bench, use, **settings)).values()]
    assert all(max(of_seed) == min(of_seed) for of_seed in margins) == is_constant
    assert any("one number" in caveat for caveat in caveats_of(method(use, **settings))) == is_constant


def test_labels_that_begin_alike_leave_a_vector_at_the_last_layer_without_effect(llama, tmp_path):
    bench = Bench(llama, tmp_path, support=4, labels={"AD": "the mother is falling", "HC": "the mother is drying"})
    edited, plain = scores_of(bench, "tv-replace", pairs=1, seeds=1), scores_of(bench, "icl-zero")
    assert [score.margin for score in edited] == pytest.approx([score.margin for score in plain], abs=1e-4)
    findings = Findings()
    method("tv-replace", pairs=1).check_model(bench.task, bench.prompter, False, findings)
    assert "has no effect" in findings.notes[0]


def test_the_report_states_the_reading_and_the_constant_margin(llama):
    make_study(llama, draw="seed", pairs=1, methods=["tv-replace", {"use": "icl-random", "draw": "query"}])
    run_here()
    page = " ".join(Path("results/report.html").read_text().split())
    assert "of tv-replace, and any pseudo-query, were drawn once in each repeat" in page
    assert "of icl-random, and any pseudo-query, were drawn anew for each query" in page
    assert "tv-replace overwrites the arrow" in page
    assert "Random demos drawn for each,seed" in table_text("run")
