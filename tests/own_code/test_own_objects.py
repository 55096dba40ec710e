"""A user's own functions and classes, handed to an estimator."""

import importlib
import pickle
import runpy
import sys
from functools import partial
from pathlib import Path

import numpy as np
import pytest
from helpers import transcripts
from sklearn.base import clone
from studies import SHORT_PROMPT, command

from da4icl import Classifier, Regressor, StudyError

X, Y = zip(*((t.text, t.label) for t in transcripts("support", 12)), strict=True)
MINE = """\
from da4icl.methods import Method

SIZES = [1]

def edit(h, v, mu, gamma):
    return h + SIZES[0] * gamma * mu * v / v.norm(dim=-1, keepdim=True)

class Letters(Method):
    estimates_numbers = True
    letter: str = "a"

    def values(self, task, prepared):
        return [SIZES[0] * query.text.count(self.letter) for query in task.queries]
"""
# It has no `if __name__`, and its constant is changed after the class.
SCRIPT = """
SIZES.insert(0, 2)
from sklearn.model_selection import GridSearchCV
from da4icl import Classifier
print("started")
query, labels = ["a b", "b b"] * 4, ["AD", "HC"] * 4
query = [f"{text} {number}" for number, text in enumerate(query)]
search = GridSearchCV(Classifier(Letters), {"method__letter": ["b", "a"]}, cv=2, n_jobs=2, error_score="raise")
print(search.fit(query, labels).best_params_, abs(search.decision_function(["a a a"])))
"""


def defined(source=MINE):
    """What a file defines, from a module that no other process could import."""
    Path("mine.py").write_text(source)
    return runpy.run_path("mine.py", run_name="mine")


def test_a_fitted_estimator_keeps_its_version_of_the_file_and_a_clone_takes_the_new_one(llama):
    config = {"model": {"name": str(llama), "device": "cpu"}, "prompt": SHORT_PROMPT, "gamma": 1}

    def margin(estimator):
        return estimator.decision_function(["the boy"])[0]

    def added(gamma):
        estimator = Classifier({"use": "da4icl", "anchoring": "add", "gamma": gamma}, config)
        return pytest.approx(margin(estimator.fit(X, Y)), abs=1e-5)

    fitted = Classifier({"use": "da4icl", "anchoring": defined()["edit"]}, config).fit(X, Y)
    stored = pickle.dumps(fitted)
    Path("mine.py").write_text(MINE.replace("[1]", "[3]"))
    assert margin(clone(pickle.loads(stored)).fit(X, Y)) == added(3) != margin(fitted)
    Path("mine.py").unlink()
    assert margin(pickle.loads(stored)) == margin(fitted) == added(1)


def test_a_class_estimates_a_number_and_is_refused_where_memory_and_file_differ():
    letters = defined()["Letters"]
    fitted = Regressor({"use": letters, "letter": "b"}).fit(X, np.arange(12))
    assert list(pickle.loads(pickle.dumps(fitted)).predict(["b a b"])) == [2]
    Path("mine.py").write_text(MINE.replace("[1]", "[3]"))
    with pytest.raises(StudyError, match="SIZES in memory is not as"):
        clone(fitted).fit(X, np.arange(12))


def test_a_helpers_constant_that_differs_in_memory_is_refused_and_a_time_is_not(monkeypatch):
    Path("weights_of_words.py").write_text("WEIGHT = 1")
    Path("timed.py").write_text(
        "import time, weights_of_words\nfrom da4icl.methods import Method\nSTART = time.time()\n"
        "class Timed(Method):\n    def values(self, task, prepared):\n"
        "        return [weights_of_words.WEIGHT * bool(START) for _ in task.queries]\n"
    )
    monkeypatch.syspath_prepend(Path.cwd())
    timed = importlib.import_module("timed")
    assert list(Classifier({"use": timed.Timed}).fit(X, Y).decision_function(X[:1])) == [-1]
    timed.weights_of_words.WEIGHT = 7
    with pytest.raises(StudyError, match="WEIGHT in memory is not as"):
        Classifier({"use": timed.Timed}).fit(X, Y)


def test_a_studys_config_finds_its_own_file_from_another_folder():
    Path("study").mkdir()
    Path("study/mine.py").write_text(MINE.replace("[1]", "[5]"))
    Path("study/config.yaml").write_text("methods: [{name: letters, use: 'mine.py:Letters'}]")
    Path("mine.py").write_text(MINE)
    assert list(Regressor("letters", "study").fit(X, np.arange(12)).predict(["a"])) == [5]


def test_a_scripts_class_runs_in_two_workers_and_the_script_once():
    Path("script.py").write_text(MINE + SCRIPT)
    done = command(sys.executable, "-W", "error::UserWarning", "script.py")
    assert done.stdout.splitlines() == ["started", "{'method__letter': 'a'} [6.]"]


def test_what_is_not_at_the_top_of_a_file_is_refused():
    def nested(h, v, mu, gamma):
        return h

    cell = {"__name__": "__main__"}
    exec("def edit(h, v, mu, gamma): return h", cell)
    refused = {"lambda": lambda *_: 0, "nested": nested, "notebook": cell["edit"], "partial": partial(nested)}
    for message, edit in refused.items():
        with pytest.raises(StudyError, match=rf"{message}.*at the top level of a \.py file"):
            Classifier({"use": "da4icl", "anchoring": edit}).fit(X, Y)
