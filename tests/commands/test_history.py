"""Earlier runs, their comparison, and a study's tables in Python."""

import json
import shutil
from pathlib import Path

import pandas as pd
import pytest
from clinic import make_clinic, run_without_pages
from scipy.stats import binomtest
from sklearn.metrics import roc_auc_score
from studies import counting_tokens, invoke, jobs_named, make_study, read_results, run_here, write_table

import da4icl
from da4icl.commands.clean import clean
from da4icl.commands.explain import explain
from da4icl.commands.runs import compare, listing
from da4icl.config.loading import load_settings
from da4icl.errors import StudyError


def test_compare_says_what_a_change_changed(llama):
    make_study(llama, 16, 12, seeds=1, temperature=0)
    with pytest.raises(StudyError, match="no finished run"):
        listing()
    run_without_pages()
    first = read_results("predictions").query("method == 'da4icl'").set_index("id")
    shutil.copytree("results", "first")
    run_without_pages()
    with pytest.raises(StudyError, match="has one run"):
        compare()
    run_without_pages(gamma=-3)
    second = read_results("predictions").query("method == 'da4icl'").set_index("id")
    clean(load_settings(), everything=True, delete=True)
    with counting_tokens() as tokens:
        found = compare()
    assert not tokens and found.settings == {"gamma": ([1, 0.2, 0.2, 1], -3)}
    turned = first.index[first["predicted"] != second["predicted"]]
    assert len(turned) and list(found.changed["id"]) == list(turned) and set(found.changed["method"]) == {"da4icl"}

    rows = found.differences.set_index(["method", "metric"])
    areas = [roc_auc_score(own["label"] == "AD", own["margin"]) for own in (first, second)]
    assert list(rows.loc["da4icl", "auroc"][["a", "b", "difference"]]) == pytest.approx([*areas, areas[1] - areas[0]])
    gained = int((second["predicted"] == second["label"])[turned].sum())
    assert rows.loc["da4icl", "accuracy"]["p"] == pytest.approx(binomtest(gained, len(turned)).pvalue)
    assert not rows.loc["icl-dcr"]["difference"].any() and found.same == ["icl-dcr"]
    assert invoke("compare").stdout.count("(the same scores)") == 3
    assert compare("first", ".").differences.equals(found.differences)
    assert list(compare("2", "1").differences["difference"]) == list(-found.differences["difference"])
    assert f"Changes in the most common answer, under da4icl: {len(turned)}" in invoke("compare").stdout
    assert len(json.loads(invoke("compare", "--json").stdout)["changed"]) == len(turned)
    assert "gamma: [1.0, 0.2, 0.2, 1.0] -> -3.0" in listing() and listing().count("Balanced accuracy on test") == 2
    with pytest.raises(StudyError, match="runs are 1, 2"):
        compare("7")
    clean(load_settings(), everything=False, delete=True, history=True)
    assert listing().count("Balanced accuracy") == 1


def test_runs_with_other_people_methods_and_targets(llama):
    _, queries = make_clinic(llama, methods=["tfidf"], covariates=[])
    run_without_pages()
    queries.loc[0, "label"], queries.loc[1, "text"] = "HC", "the boy"
    queries.to_csv("test.csv", index=False)
    run_without_pages(methods=["tfidf", "length"])
    found = compare()
    assert set(found.differences["n"]) == {5} and set(found.settings) == {"methods", "input files"}
    assert all(
        words in " ".join(found.notes)
        for words in ("Only B has length", "are left out: 1.", "differs between A and B: 1.")
    )
    run_without_pages(target="mmse")
    with pytest.raises(StudyError, match="predicts AD or HC or MCI, and 3 mmse"):
        compare()
    run_without_pages(target="mmse", drop_phrases=["uh"])
    assert list(compare().differences["metric"]) == ["rmse", "mae", "r"] and "moved most" in invoke("compare").stdout
    Path("artifacts/history/1/run.json").write_text("{")
    assert "Run 1: artifacts/history/1 is damaged" in listing()


def test_load_gives_the_tables_from_any_folder(llama, monkeypatch):
    make_study(llama, 24, methods=["da4icl", {"name": "NA", "use": "tfidf"}], folds=2, seeds=1)
    write_table("test.csv", [("id", "label", "text"), ("007", "AD", "the boy"), ("=1", "HC", "the girl")])
    run_without_pages()
    shown_demos, folder = explain("007")["demos"], Path.cwd()
    embedded = pd.read_parquet(jobs_named("embed")[0].artifact.file("embeddings.parquet"))
    monkeypatch.chdir(folder.parent)
    study = da4icl.load(folder.name)
    assert {"007", "=1"} < set(study.predictions["id"]) and len(study.transcripts) == 26
    assert "NA" in set(study.metrics["method"]) and set(study.table("folds")["fold"]) == {0, 1}
    assert list(study.embeddings["embedding"].map(list)) == list(embedded["embedding"].map(list))
    assert list(study.demos.query("id == '007'")["demo_id"]) == [demo["id"] for demo in shown_demos]
    assert set(study.demos["fold"].dropna()) == {0, 1} and set(study.demos["role"]) == {"main", "sub"}
    with pytest.raises(StudyError, match="Run the study first"):
        da4icl.load("nowhere")


def test_tables_are_found_by_name_and_a_history_with_other_columns_is_named(llama):
    make_study(llama, methods=["tfidf"], seeds=1)
    run_here()
    run_here(drop_phrases=["uh"])
    assert da4icl.load().table("table_3").equals(read_results("tables/table_3"))
    with pytest.raises(StudyError, match=r"no table 'subgrups'\. Did you mean 'subgroups'"):
        da4icl.load().table("subgrups")
    write_table("artifacts/history/1/metrics.csv", [("a", "b"), (1, 2)])
    assert "Run 1: artifacts/history/1 is damaged" in listing() and "Run 2, " in listing()
    pd.DataFrame({"a": [1]}).to_parquet("artifacts/history/1/predictions.parquet")
    with pytest.raises(StudyError, match="history/1 is damaged: its predictions lack the columns corpus"):
        compare()


def test_a_study_elsewhere_is_used_without_changing_the_working_directory(llama, monkeypatch):
    home = Path.cwd()
    shutil.copytree(llama, "model")
    Path("mine.py").write_text("def first(query, support, pairs, seed):\n    return [t.id for t in support[:2]]\n")
    methods = [{"name": "recipe", "use": "blend", "of": ["probe", {"use": "da4icl", "retrieval": "mine.py:first"}]}]
    make_study("model", 16, methods=methods, seeds=1)
    run_here()
    Path("elsewhere").mkdir()
    monkeypatch.chdir("elsewhere")
    monkeypatch.setenv("HOME", str(home.parent))
    with monkeypatch.context() as patch:
        patch.setattr("os.chdir", None)
        margins = da4icl.predict("../test.csv", texts={"new": "the jar"}, study=f"~/{home.name}")["margin"]
        study = da4icl.load(f"~/{home.name}")
        assert len(study.embeddings) and len(study.demos)
    assert list(margins[:4]) == pytest.approx(list(study.predictions["margin"]), abs=1e-3)
    assert not any(Path().iterdir())
