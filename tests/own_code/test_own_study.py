"""A user's own edit, method and retrieval in a study."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
import yaml
from helpers import Bench, margins, method
from inline import execute
from reference import Reference
from studies import ROOT, configure, invoke, make_cohort, make_study, planned_jobs, read_results, run_here, scores_of

import da4icl
from da4icl.commands.check import check
from da4icl.commands.explain import explain
from da4icl.commands.export import export
from da4icl.config.loading import load_settings, parse_settings
from da4icl.errors import StudyError
from da4icl.methods.registry import method_from
from da4icl.report.about_methods import paper_rows

WORDS = """\
import pickle
from pathlib import Path
from da4icl.methods.base import Portable

Path("imported").touch()
SIGN = [1]

class Middle(float):
    pass

class Words(Portable):
    words: list[str] = ["the"]
    pairs: int = 7

    def count(self, transcript):
        return sum(map(transcript.text.split().count, self.words))

    def fit(self, task, folder):
        (folder / "middle").write_bytes(pickle.dumps(Middle(sum(map(self.count, task.support)) / len(task.support))))

    def values(self, task, prepared):
        middle = pickle.loads(prepared.fitted("middle").read_bytes())
        return [SIGN[0] * (self.count(query) - middle) for query in task.queries]
"""
HEAD = "from da4icl.methods import InContext, Method, OnModel\n\n"
VALUES = "class Mine(OnModel):\n    uses_embeddings = True\n    def values(self, task, prepared):\n        return "
EDIT = {"use": "da4icl", "anchoring": "mine.py:edit"}
PICK = {"use": "da4icl", "retrieval": "mine.py:pick"}
MINE = {"use": "mine.py:Mine"}


def test_the_examples_of_the_manual_run_and_their_results_open_without_their_files(llama):
    page = (ROOT / "docs/python.md").read_text()
    shutil.copytree(ROOT / "examples", "examples")
    for name in ("own_edit.py", "own_method.py"):
        assert Path("examples", name).read_text().partition("\n")[2].strip() in page
    ideas = Path("examples/own_ideas.yaml").read_text()
    assert ideas in page
    make_study(llama, **yaml.safe_load(ideas))
    assert "The study is ready to run" in (printed := check(load_settings())[0]) and "trial" not in printed
    run_here()
    table = Path("results/tables/results_test.tex").read_text()
    assert all(name in table for name in ("turned", "shared-words", "nearest, neighbours 1", "neighbours 3"))
    assert "shown random" not in Path("results/report.html").read_text()

    shown = explain("q00", name="turned")
    reference = Reference(llama)
    vectors = [reference.vector(demo["sub_token_ids"]) for demo in shown["demos"]]

    def turn(block, states):
        for demo, vector in zip(shown["demos"], vectors, strict=True):
            h = states[demo["anchor"]].clone()
            moved = h + shown["gamma"][block] * shown["mu"][block] * vector[block] / vector[block].norm()
            states[demo["anchor"]] = moved / moved.norm() * h.norm()

    assert shown["margin"] == pytest.approx(
        reference.margin(shown["token_ids"], shown["label_token_ids"], turn), abs=1e-4
    )
    assert abs(shown["margin"] - explain("q00", name="icl-dcr")["margin"]) > 1e-3

    shutil.rmtree("examples")
    study = da4icl.load()
    phi = study.embeddings.set_index("id")["embedding"]
    ad, hc = (min(np.linalg.norm(phi[f"s{n:02d}"] - phi["q00"]) for n in range(first, 12, 2)) for first in (0, 1))
    margin = study.predictions.set_index(["method", "id"])["margin"]["nearest[neighbours=1]", "q00"]
    assert margin == pytest.approx(hc - ad, abs=1e-5)
    assert set(study.demos["method"]) == {"icl-dcr", "turned", "shared-words", "batch-calibrated"}
    assert explain("q00", name="shared-words")["demos"]
    with pytest.raises(StudyError, match=r"own_edit\.py is gone"):
        explain("q00", name="turned")


def test_a_class_gets_redrawn_folds_calibration_blends_and_predict_and_only_those_load_it():
    Path("mine.py").write_text(WORDS)
    words = {"name": "words", "use": "mine.py:Words", "words": ["the", "a"]}
    blend = {"use": "blend", "of": ["words", "mine.py:Words", "length"], "calibrate": True}
    make_cohort("no model is needed", methods=[words, blend, "tfidf"], seeds=2, redraw_folds=True, folds=2)
    run_here()
    rows = read_results("predictions").query("method == 'words'").set_index(["seed", "id"])
    texts = da4icl.load().transcripts.set_index("id")["text"]
    counts = texts.map(lambda text: sum(word in ("the", "a") for word in text.split()))
    for seed in (0, 1):
        folds = rows.loc[seed, "fold"]
        middle = counts[folds.index[folds != folds["s00"]]].mean()
        assert rows["margin"][seed, "s00"] == pytest.approx(counts["s00"] - middle, abs=1e-4)
    assert da4icl.predict(texts={"x": "the a the"}, method="words")["margin"][0] == pytest.approx(3 - counts.mean())
    assert da4icl.predict(texts={"x": "the a the"}, method="blend")["margin"].notna().all()
    assert explain("s00", name="blend", with_influence=True)["parts"][0]["margin"] == pytest.approx(
        rows["margin"][0, "s00"], abs=1e-4
    )

    # An edited file has not been run in this process, so to run it would show.
    Path("imported").unlink()
    Path("mine.py").write_text(WORDS.replace("SIGN = [1]", "SIGN = [-1]"))
    for _ in ("edited", "deleted"):
        assert da4icl.load().demos.empty and "words" in invoke("runs").output
        assert "No setting changed" in invoke("compare", "1", "1").output
        assert len(da4icl.predict(texts={"x": "the"}, method="tfidf")) == 1
        with pytest.raises(StudyError, match=r"blend cannot be exported: words runs your own code in mine\.py"):
            export(Path("out"), "blend")
        with pytest.raises(StudyError, match=r"mine\.py (changed|is gone)"):
            da4icl.predict(texts={"x": "the"}, method="words")
        with pytest.raises(KeyError):  # as for an export that was made to name the file
            method_from(json.loads(Path("results/run.json").read_text())["config"]["methods"][0])
        assert not Path("imported").exists()
        Path("mine.py").unlink(missing_ok=True)


def test_an_edited_class_reruns_only_its_jobs_and_a_waiting_job_refuses_it():
    Path("mine.py").write_text(WORDS)
    make_study("no model is needed", methods=["mine.py:Words", "length"], seeds=1)
    run_here("train")
    jobs, length = planned_jobs(), scores_of("length")
    (waiting,) = (job for job in jobs if job.rule == "score")
    Path("mine.py").write_text(WORDS.replace("SIGN = [1]", "SIGN = [2]"))
    with pytest.raises(StudyError, match=r"mine\.py changed after this run was planned"):
        execute(jobs, waiting)
    assert not waiting.artifact.is_done
    assert scores_of("length") == length
    assert {"train", "score"} <= {job.rule for job in planned_jobs() if job.key not in {old.key for old in jobs}}


def test_a_classs_fields_are_checked_and_take_only_the_defaults_that_the_config_states():
    Path("mine.py").write_text(WORDS)
    (plain,) = parse_settings({"methods": ["mine.py:Words"], "calibrate": True}).methods
    assert (plain.pairs, plain.calibrate) == (7, True)
    assert parse_settings({"methods": ["mine.py:Words"], "pairs": 2}).methods[0].pairs == 2
    for entry, message in [({"pairs": "many"}, r"methods\[0\]\.pairs"), ({"word": []}, "Did you mean 'words'")]:
        with pytest.raises(StudyError, match=message):
            parse_settings({"methods": [{"use": "mine.py:Words", **entry}]})


def test_a_users_prompting_method_and_edit_get_the_states_readout_and_the_layers(llama):
    Path("mine.py").write_text(
        HEAD + "from da4icl.methods.task import Scored\n"
        "class Same(InContext):\n    pass\n"
        "class Mine(InContext):\n    def score(self, task, prepared):\n"
        "        scores = super().score(task, prepared).scores\n"
        "        return Scored([task.score_of(score, -score.margin, score.seed) for score in scores])\n"
        "def edit(h, v, mu, gamma):\n    return 2 * h\n"
    )
    states = {"readout": "states"}
    methods = ["icl-random", MINE, {"use": "mine.py:Same", **states}, {"name": "read", "use": "icl-random", **states}]
    make_study(llama, methods=[*methods, EDIT], seeds=1, pairs=1, report={"layers": True})
    assert "trial" not in check(load_settings())[0]
    run_here()
    margin = read_results("predictions").set_index(["method", "id"])["margin"]
    assert list(margin["mine.py:Mine"]) == pytest.approx(list(-margin["icl-random"]))
    assert list(margin["mine.py:Same"]) == pytest.approx(list(margin["read"]))
    assert list(read_results("layers").query("method == 'da4icl'")["rescale"].round(4).unique()) == [2]
    Path("mine.py").unlink()
    assert "mine.py:Same reads the model's hidden states" in invoke("compare", "1", "1").output
    assert "mine.py:Mine" in set(da4icl.load().demos["method"])


def test_a_class_without_a_description_is_described_by_its_docstring():
    Path("mine.py").write_text(
        'from da4icl.methods import Method\nclass Long(Method):\n    """Longer is AD."""\n'
        "    def values(self, task, prepared):\n        return [len(query.text) for query in task.queries]\n"
    )
    settings = parse_settings({"methods": [{"use": "mine.py:Long", "name": "long"}]})
    assert settings.methods[0].description(settings.prediction_target) == "our own method mine.py:Long (Longer is AD)"


def test_a_users_prompting_method_is_no_row_of_the_paper():
    Path("mine.py").write_text(HEAD + "class Mine(InContext):\n    pass\n")
    settings = parse_settings({"methods": [MINE, "icl-random"]})
    assert paper_rows(settings) == {"icl/random/4": "icl-random"}


def test_an_edit_is_keyed_by_its_whole_file_and_leaves_blocks_without_gamma_alone(llama, tmp_path):
    bench = Bench(llama, tmp_path / "memo", queries=1)
    source = (
        "SIZE = {{'of': {}}}\ndef edit(h, v, mu, gamma):\n"
        "    v *= SIZE['of'] * mu / v.norm(dim=-1, keepdim=True)\n    return h + v\n"
    )

    def own(file, size, **settings):
        Path(file).parent.mkdir(exist_ok=True)
        Path(file).write_text(source.format(size))
        return margins(bench, method("da4icl", anchoring=f"{file}:edit", gamma=1, blocks="0-1", **settings))

    def built_in(gamma, **settings):
        added = method("da4icl", anchoring="add", gamma=gamma, blocks="0-1", **settings)
        return pytest.approx(margins(bench, added), abs=1e-5)

    assert own("a/mine.py", 1) == built_in(1) and own("a/mine.py", 1) != built_in(2)
    assert own("a/mine.py", 2) == built_in(2)
    assert own("b/mine.py", 3, mu="prompt") == built_in(3, mu="prompt")
    tokens = bench.engine.tokens
    assert own("a/mine.py", 1) == built_in(1) and bench.engine.tokens == tokens


@pytest.mark.parametrize(
    ("entry", "source", "message"),
    [
        (EDIT, None, "mine.py cannot be read"),
        (MINE, None, "mine.py cannot be read"),
        (EDIT, "def edits(h, v, mu, gamma): ...", "no function or class 'edit'. Did you mean 'edits'"),
        (PICK, "def pick(:", "mine.py, line 3: SyntaxError"),
        (MINE, "import absent", "mine.py, line 3: .*ModuleNotFoundError"),
        (EDIT, "raise SystemExit", "mine.py, line 3: .*SystemExit"),
        (EDIT, "def edit(h, v): ...", r"mine.py, line 3: .*Write `def edit\(h, v, mu, gamma\)"),
        (PICK, "def pick(query): ...", r"mine.py, line 3: .*Write `def pick\(query, support, pairs, seed\)"),
        (EDIT, "def edit(h, v, mu, gamma): return h.sum(-1)", r"line 3: edit gave the shape \(3,\)"),
        (EDIT, "def edit(h, v, mu, gamma): return h + v / v.norm()", "line 3: .*another state alone"),
        (EDIT, "def edit(h, v, mu, gamma): return h / 0", "line 3: .*not finite"),
        (EDIT, "def edit(h, v, mu, gamma):\n    return h @ v", "line 4: .*RuntimeError"),
        (PICK, "def pick(query, support, pairs, seed): return support[:2]", "line 3: .*distinct ids"),
        (MINE, "from da4icl.methods.delta_knn import *\nclass Mine(DeltaKnn):\n    def fit(*_): ...", "share one Δ"),
        (MINE, "class Mine: ...", "line 3: Mine is not a class of method"),
        (MINE, "class Mine(Method): ...", "line 3: Mine gives no scores"),
        (MINE, "class Mine(Method):\n    def values(self, task): ...", r"line 4: .*values\(self, task, prepared\)"),
        (MINE, "class Mine(InContext):\n    def values(self, task, prepared): ...", "line 4: .*never be called"),
        (MINE, "class Mine(Method):\n    def score(self, task, prepared): return []", "line 4: `score` gave list"),
        (MINE, "class Mine(InContext):\n    words: set[str] = set()", "`words` is a set"),
        (MINE, "class Mine(Method):\n    model: str\n    def values(*_): ...", "`model` has a name that means"),
        (MINE, "class Mine(Method):\n    uses_embeddings = True\n    def values(*_): ...", "Derive it from OnModel"),
        (MINE, VALUES + "[q.embedding for q in task.queries]", r"line 5: .*the shape \(3, \d+\) for 3 queries"),
        (MINE, VALUES + "[[0] * len(task.queries)] * 2", r"line 5: .*the shape \(2, 3\)"),
        (MINE, VALUES + "np.zeros(3)", "line 6: .*NameError"),
    ],
)
def test_a_fault_is_reported_with_its_line_before_any_model_work(llama, monkeypatch, entry, source, message):
    monkeypatch.setattr(torch.nn.Module, "__call__", None)
    if source:
        Path("mine.py").write_text(HEAD + source)
    make_study(llama, methods=[entry])
    with pytest.raises(StudyError, match=message):
        printed, can_run = check(load_settings())
        if not can_run:
            raise StudyError(printed)


def test_a_fault_that_may_be_due_to_the_trial_stops_nothing(llama):
    Path("mine.py").write_text(HEAD + VALUES + "[len(task.support[28].text)] * len(task.queries)")
    make_study(llama, 30)
    configure(methods=[MINE])
    printed, can_run = check(load_settings())
    assert can_run and "mine.py, line 6: IndexError in a trial" in printed
