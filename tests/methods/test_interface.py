"""What a method gets for writing a few lines, and that methods scored together score as they do alone."""

from pathlib import Path
from typing import ClassVar

import numpy as np
import pandas as pd
import pytest
from helpers import Bench, method, transcripts
from studies import SHORT_PROMPT, make_cohort, read_results, run_here

import da4icl
from da4icl.commands.check import check
from da4icl.config.loading import load_settings
from da4icl.fitting import scoring
from da4icl.methods import registry
from da4icl.methods.base import Method, OnModel
from da4icl.methods.demos import Index, retriever
from da4icl.methods.task import Task
from da4icl.retrieval import Transcript


class Nearest(OnModel):
    """The class whose mean φ is nearest."""

    uses_embeddings: ClassVar[bool] = True

    def fit(self, task, folder):
        phi, labels = np.array([t.embedding for t in task.support]), np.array([t.label for t in task.support])
        np.save(folder / "means.npy", [phi[labels == label].mean(0) for label in task.labels])

    def values(self, task, prepared):
        return [-np.linalg.norm(np.load(prepared.fitted("means.npy")) - q.embedding, axis=1) for q in task.queries]


def test_a_new_method_gets_folds_calibration_blends_cost_and_predict(llama, monkeypatch):
    monkeypatch.setitem(registry.METHODS, "nearest", (Nearest, {}))
    wrapped = [{"name": "c", "use": "nearest", "calibrate": True}, {"use": "blend", "of": ["nearest", "tfidf"]}]
    make_cohort(llama, methods=["nearest", *wrapped])
    assert "in 1 of 1 model jobs" in check(load_settings())[0]
    run_here()
    rows = dict(iter(read_results("predictions").set_index("id").groupby("method")))
    assert rows["c"]["probability"].notna().all() and rows["blend"]["fold"].nunique() == 3

    phi = pd.read_parquet(next(Path("artifacts/embed").glob("*/embeddings.parquet"))).set_index("id")["embedding"]
    own, (new,) = rows["nearest"], transcripts("support", 1)

    def lead(support):
        ad, hc = (np.linalg.norm(np.mean(list(phi[ids.index]), 0) - phi[new.id]) for _, ids in support.groupby("label"))
        return hc - ad

    assert own["margin"][new.id] == pytest.approx(lead(own[own["fold"] != own["fold"][new.id]]), abs=1e-5)
    assert da4icl.predict(texts={"x": new.text}, method="c")["margin"][0] == pytest.approx(lead(own), abs=1e-5)
    assert int(read_results("tables/table_9_10").set_index("Method")["Tokens if run alone"]["nearest"]) > 24


class Lengths(Method):
    """By a text's length: for classes, how near it is to each one's; for a number, a straight line."""

    estimates_numbers = True

    def values(self, task, prepared):
        x, y, new = (
            (len(t.text) for t in task.support),
            task.target.truth(task.support),
            [len(q.text) for q in task.queries],
        )
        return np.polyval(np.polyfit(list(x), y, 1), new) if task.quantity else -abs(np.subtract.outer(new, list(x)))


def test_the_interface_takes_three_classes_or_a_number():
    support = [
        Transcript("s", label, "x" * size, label, value=2 * size) for label, size in {"a": 1, "b": 5, "c": 20}.items()
    ]
    queries, lengths = [Transcript("q", "q", "x" * 6, "c", value=99)], Lengths(name="lengths", use="lengths")
    classes, number = Task(("a", "b", "c"), support, queries), Task((), support, queries, quantity="mmse")
    assert number.queries[0].value is None
    (((score,), _),) = scoring.score_together(classes, [(lengths, None)])
    assert (score.values, score.margin, classes.target.predicted(*score[3:5])) == ((-5, -1, -14), 4, "b")
    assert [classes.target.predicted(0, answer) for answer in classes.target.truth(support)] == ["a", "b", "c"]
    (((score,), _),) = scoring.score_together(number, [(lengths, None)])
    assert number.target.predicted(*score[3:5]) == pytest.approx(12)


def test_an_unknown_retrieval_is_refused_at_every_level():
    with pytest.raises(ValueError, match="Did you mean 'semantic'"):
        retriever("semantc")
    with pytest.raises(ValueError, match="Did you mean 'semantic'"):
        Index(role="main", retrieval="semantc", pairs=1, order="listed")


@pytest.mark.parametrize("size", [2, 64])
def test_methods_scored_together_in_batches_score_as_alone_and_for_fewer_tokens(llama, monkeypatch, size):
    monkeypatch.setattr(scoring, "BATCH_TOKENS", 0)
    monkeypatch.setattr(scoring, "BATCH_QUERIES", size)
    methods = [method("icl-random", pairs=pairs) for pairs in (1, 2, 3)]
    methods += [method("tv-add", pairs=2), method("icl-ensemble", members=2), method("da4icl"), method("icl-dcr")]
    found, tokens = [], []
    for name, groups in {"alone": [[each] for each in methods], "together": [methods]}.items():
        bench = Bench(llama, Path(name), queries=5, **SHORT_PROMPT)
        prepared = [[(each, bench.prepare(each)) for each in group] for group in groups]
        before = bench.engine.tokens
        found.append(
            [s for own in prepared for scored in scoring.score_together(bench.task, own) for s in scored.scores]
        )
        tokens.append(bench.engine.tokens - before)
    alone, together = found
    assert [s[:3] for s in alone] == [s[:3] for s in together] and len(alone) == 5 * (5 * 2 + 2)
    assert [s.margin for s in alone] == pytest.approx([s.margin for s in together], abs=1e-4)
    assert tokens[1] < 0.8 * tokens[0]
