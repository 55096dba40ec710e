from collections import Counter
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import reference
from helpers import method, transcripts
from hypothesis import given
from hypothesis import strategies as st
from studies import ROOT

from da4icl import retrieval
from da4icl.errors import StudyError
from da4icl.methods.demos import choose_demos
from da4icl.methods.task import Task, inner_tasks
from da4icl.retrieval import Transcript
from da4icl.target import POSITIVE, Classes, Verdict

LABELS = ("AD", "HC")
EMBEDDINGS = np.random.default_rng(0).normal(10, 1, (4, 37)).astype(np.float32)  # few, so that ties are common


@given(st.lists(st.tuples(st.integers(1, 4), st.integers(0, 3)), min_size=9, max_size=20), st.randoms())
def test_dcr_is_brute_force_with_ties_to_the_smaller_id(items, random):
    rows = [(str(n), LABELS[n % 2], length, EMBEDDINGS[phi]) for n, (length, phi) in enumerate(items)]
    centre, *support = (Transcript("c", id_, "", label, "", length, phi) for id_, label, length, phi in rows)
    random.shuffle(support)
    chosen = [demo.id for pair in retrieval.dcr(centre, support, LABELS) for demo in pair]
    assert chosen == reference.dcr(rows[0], rows[1:], LABELS)


@pytest.fixture
def task():
    random = np.random.default_rng(1)
    support, queries = (
        [replace(t, length=len(t.text), embedding=random.normal(size=8)) for t in transcripts(name, count)]
        for name, count in (("support", 16), ("queries", 3))
    )
    return Task(LABELS, support, queries)


def test_prototype_gives_every_query_those_nearest_to_each_classs_mean(task):
    from sklearn.metrics.pairwise import cosine_similarity

    ranked = []
    for label in LABELS:
        members = [t for t in task.support if t.label == label]
        embeddings = np.array([t.embedding for t in members])
        cosines = cosine_similarity(embeddings, embeddings.mean(0, keepdims=True))[:, 0]
        ranked.append([members[n].id for n in np.argsort(-cosines)[:3]])
    chosen = choose_demos(task, method("icl-random", retrieval="prototype", pairs=3).needs.demos)
    assert [[demo.id for demo in demos] for demos in chosen.values()] == [list(np.ravel(ranked, "F"))] * 3


def test_semantic_takes_the_nearest_of_each_class(task):
    from sklearn.metrics.pairwise import cosine_similarity

    nearness = cosine_similarity([task.queries[0].embedding], [t.embedding for t in task.support])[0]
    ranked = [task.support[i] for i in np.argsort(-nearness)]
    pairs = retrieval.semantic(task.queries[0], task.support, LABELS, 3)
    for side, label in enumerate(LABELS):
        assert [pair[side].id for pair in pairs] == [t.id for t in ranked if t.label == label][:3]


def test_the_three_orders_arrange_the_same_demos(task):
    listed, far, shuffled = (
        choose_demos(task, method("da4icl", order=order, seeds=4).needs.demos)
        for order in ("listed", "far_first", "shuffled")
    )
    for slot, demos in listed.items():
        assert [d.criterion for d in demos[::2]] == ["similar", "dissimilar", "similar_length", "dissimilar_length"]
        assert [d.criterion for d in far[slot][::2]] == ["dissimilar_length", "dissimilar", "similar_length", "similar"]
        drawn = [shuffled[slot._replace(seed=seed)] for seed in range(4)]
        assert len(set(drawn)) > 1
        for order in (far[slot], *drawn):
            assert set(order) == set(demos)
            assert [t.label for t in task.transcripts(order)] == ["AD", "HC"] * 4
    assert method("da4icl", order="shuffled").needs.sub_demos == method("da4icl").needs.sub_demos


@pytest.mark.parametrize("how", ["dcr", "random", "semantic"])
def test_a_transcript_is_never_its_own_sub_demo(task, how):
    for slot, demos in choose_demos(task, method("da4icl", sub_retrieval=how).needs.sub_demos).items():
        assert len({slot.id, *(demo.id for demo in demos)}) == 9


def test_another_query_or_seed_moves_no_draw(task):
    few = choose_demos(replace(task, queries=task.queries[1:]), method("icl-random", seeds=2).needs.demos)
    assert few.items() < choose_demos(task, method("icl-random", seeds=5).needs.demos).items()


def test_random_demos_are_uniform(task):
    chosen = choose_demos(task, method("icl-random", pairs=1, seeds=400).needs.demos)
    counts = Counter(demo.id for demos in chosen.values() for demo in demos)
    assert len(counts) == 16 and all(110 < count < 190 for count in counts.values())


def says_positive(margin, temperature, seed, text):
    return Classes(("AD", "HC")).answer_for_seed(Verdict(margin, None), temperature, seed, text) == POSITIVE


@pytest.mark.parametrize(("margin", "share"), [(0, 0.5), (0.1, 0.731), (-0.2, 0.119), (1e6, 1), (-1e6, 0)])
def test_seeds_answer_with_the_sigmoid_of_the_margin(margin, share):
    assert np.mean([says_positive(margin, 0.1, seed, "text") for seed in range(4000)]) == pytest.approx(share, abs=0.02)
    assert says_positive(margin, 0, 0, "text") == (margin > 0)


def test_the_documented_retrieval_function(task):
    index = method("da4icl", retrieval=f"{ROOT}/examples/own_retrieval.py:shared_words", pairs=1).needs.demos
    twin = replace(task.queries[0], text=task.support[5].text)
    demos, _ = choose_demos(replace(task, queries=[twin]), index).values()  # one for each seed
    assert [t.label for t in task.transcripts(demos)] == ["AD", "HC"] and demos[1].id == task.support[5].id


@pytest.mark.parametrize(
    ("body", "message"),
    [("return [query.id]", "distinct ids"), ("return support[:2]", "distinct ids"), ("return 1 / 0", "ZeroDivision")],
)
def test_a_faulty_retrieval_function_is_named(task, body, message):
    Path("mine.py").write_text(f"def pick(query, support, pairs, seed):\n    assert query.label is None\n    {body}\n")
    with pytest.raises(StudyError, match=rf"(?s)mine.py:pick.*{message}"):
        choose_demos(task, method("da4icl", sub_retrieval="mine.py:pick").needs.sub_demos)


def test_inner_folds_hold_out_each_person_whole_and_hide_labels():
    support = [replace(t, group=f"{t.label}{n // 4}") for n, t in enumerate(transcripts("support", 24))]
    folds = inner_tasks(Task(LABELS, support, []))
    assert sorted(query.id for fold in folds for query in fold.queries) == [t.id for t in support]
    for fold in folds:
        assert not {t.group for t in fold.support} & {t.group for t in fold.queries}
        assert {query.label for query in fold.queries} == {None}
