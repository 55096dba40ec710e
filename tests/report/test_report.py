"""The paper's whole grid, and what is written from it."""

import base64
import csv
import json
import re
import shutil
from dataclasses import replace
from pathlib import Path

import layouts
import pandas as pd
import pytest
import yaml
from helpers import transcripts
from scipy import stats
from sklearn.metrics import accuracy_score, f1_score
from studies import (
    SHORT_PROMPT,
    command,
    configure,
    make_study,
    planned_jobs,
    read_results,
    run_here,
    table_text,
    write_corpus,
    write_table,
)

import da4icl
from da4icl.commands.init import init_study
from da4icl.engine import attention
from da4icl.report import plotting
from da4icl.report.table import Cell, Table, as_latex, as_markdown
from da4icl.study.stages import results as results_stage


def paper_study(model, encoder):
    init_study(Path(), "paper")
    layouts.adress_train("data/ADReSS/train")
    layouts.adress_test("data/ADReSS/test")
    layouts.lu("data/Lu")
    layouts.pitt("data/Pitt")
    config = Path("config.yaml")
    config.write_text(config.read_text().replace("google-bert/bert-base-uncased", str(encoder)))
    configure(model={"name": str(model), "threads": 1}, prompt=SHORT_PROMPT)


def table(name):
    return list(csv.DictReader(table_text(name).splitlines()))


def compile_latex():
    inputs = "\\clearpage\n".join(f"\\input{{{path}}}" for path in sorted(Path("results/tables").glob("*.tex")))
    Path("all.tex").write_text(
        f"\\documentclass{{article}}\\usepackage{{booktabs,graphicx}}\\begin{{document}}{inputs}\\end{{document}}"
    )
    assert "Float too large" not in command("pdflatex", "-halt-on-error", "-interaction=nonstopmode", "all.tex").stdout


@pytest.fixture(scope="module")
def paper_folder(llama, encoder, tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder := tmp_path_factory.mktemp("paper"))
        paper_study(llama, encoder)
        run_here(seeds=2)
    return folder


@pytest.fixture
def paper(paper_folder, monkeypatch):
    monkeypatch.chdir(paper_folder)


def test_the_full_grid_loads_the_frozen_model_in_four_jobs_besides_lora(llama, encoder):
    paper_study(llama, encoder)
    jobs = [job.title.split() for job in planned_jobs() if job.loads_model]
    frozen = [rule for rule, model, *rest in jobs if model == llama.name and "lora" not in "".join(rest)]
    assert frozen == ["embed", "extract_vectors", "score", "score"] and len(jobs) == 4 + 2 * 5


def test_the_grid_gives_every_table_and_figure(paper):
    twins = [f"{number}_published" for number in (1, 2, 6, 8, 14)]
    tables = {f"table_{name}.{suffix}" for name in (1, 2, 3, 6, 8, "9_10", 11, 14, *twins) for suffix in ("csv", "tex")}
    others = {path.name for path in Path("results/tables").iterdir()} ^ tables
    assert {re.split("[_.]", name)[0] for name in others} == {"all", "accuracy", "overview", "participants", "results"}
    assert len(da4icl.load().table("seed_tests")) and len(da4icl.load().table("measures_pitt"))
    figures = {
        f"{name}.{suffix}"
        for name in (
            "figure_4",
            "figure_5",
            "figure_7",
            "figure_10",
            "gamma",
            "gamma_schedules",
            "roc",
            "overview",
            "scores",
            "measures",
        )
        for suffix in ("pdf", "png")
    }
    assert {path.name for path in Path("results/figures").iterdir()} == figures
    methods = json.loads(Path("results/run.json").read_text())["config"]["methods"]
    assert len(read_results("predictions")) == len(methods) * 2 * 12


def test_table_1_and_its_published_twin_have_the_papers_layout(paper):
    ours, published = (
        da4icl.load().table(name).set_index(["Dataset", "Metric", "N"]) for name in ("table_1", "table_1_published")
    )
    columns = ["ICL Van", "ICL Sem", "ICL Ens", "TV Van^Add", "TV Sem^Add", "TV Van^Rep", "TV Sem^Rep", "DA4ICL (Ours)"]
    assert list(ours)[:-1] == list(published)[:-1] == columns
    rows = [(corpus, metric, n) for corpus in ("Test", "Lu", "Pitt") for metric in ("F1", "Acc.") for n in range(5)]
    assert list(published.index) == list(ours.index[:30]) == rows and ours.index[30][0] == "Pitt (disjoint)"
    assert (ours.iloc[:30, :-1] == "–").equals(published.iloc[:, :-1] == "–")
    assert published["DA4ICL (Ours)"]["Test", "F1", 4] == "86.11 ± 1.92"
    assert published["TV Sem^Add"]["Pitt", "Acc.", 2] == "53.83 ± 2.44"


def test_the_other_tables_have_the_papers_names(paper):
    assert list(table("table_2")[0])[1:-1] == [
        f"Acc (%) {name}" for name in ("Addition", "Replacement", "w/o injection", "PVA")
    ]
    assert table("table_2_published")[1]["Acc (%) w/o injection"] == "77.86 ± 2.83"
    assert [(row["Methods"].lstrip("'"), row["Sig."]) for row in table("table_6_published")[7:]] == [
        ("+DCR PVA", "✗"),
        ("ICL_DCR", "–"),
        ("+Van PVA", "✓"),
        ("+Sem PVA", "✓"),
        ("+DCR PVA (Ours)", "✓"),
    ]
    assert [row["Methods"] for row in table("table_6")] == [row["Methods"] for row in table("table_6_published")]
    assert {row["Method"]: row for row in table("table_8_published")}["SPZ"]["Test (%) F1"] == "91.30"
    assert table("table_14_published")[-1]["Lu Rec"] == "91.85 ± 1.56" and len(table("table_14")) == 31
    assert all("chosen on the test data" in table(name)[0]["Note"] for name in ("table_8", "table_11"))


def test_each_caption_says_what_ran_and_why_a_random_model_scores_nothing(paper):
    rows = da4icl.load().predictions
    for number in (1, 2, 6, 8, "9_10", 11, 14):
        caption = table(f"table_{number}")[0]["Note"]
        facts = ["local model 1", "γ = (1, 0.2, 0.2, 1)", "2 seeds", "generated at temperature 0.1", "unreadable"]
        assert [fact for fact in facts if fact not in caption] == []
        assert ("too few seeds for †" in caption) == (number in (1, 6, 14))
    of_table_2 = rows[rows["method"].isin(["da4icl", "icl-dcr", "da4icl[anchoring=add]", "da4icl[anchoring=replace]"])]
    assert f"{100 * (of_table_2['predicted'] == 'unreadable').mean():.3g}% were" in table("table_2")[0]["Note"]
    summary = " ".join(Path("results/summary.txt").read_text().split())
    assert "named no label" in summary and "swapped" not in summary


def test_cells_and_daggers_follow_the_answers_and_costs_ignore_the_cache(llama, monkeypatch):
    methods = ["da4icl", "icl-dcr", {"use": "icl-random", "sweep": {"pairs": [0, 1]}}, {"use": "tv-add", "pairs": 2}]
    make_study(llama, n_queries=8, methods=methods, seeds=8, temperature=50)
    truth = {t.id: t.label for t in transcripts("queries", 8)}
    answers = results_stage._answers

    def with_a_perfect_da4icl(*arguments):
        rows = answers(*arguments)
        return rows.assign(predicted=rows["predicted"].mask(rows["method"] == "da4icl", rows["id"].map(truth)))

    monkeypatch.setattr(results_stage, "_answers", with_a_perfect_da4icl)
    run_here()
    by_seed = read_results("predictions").groupby(["method", "seed"])
    accuracies = 100 * by_seed.apply(lambda rows: accuracy_score(rows["label"], rows["predicted"]))
    cells = da4icl.load().table("table_1").query("Metric == 'Acc.'").set_index("N")
    for name, cell in {"icl-random[pairs=1]": cells["ICL Van"][1], "tv-add": cells["TV Van^Add"][2]}.items():
        assert cell == f"{accuracies[name].mean():.2f} ± {accuracies[name].std():.2f}"
    assert stats.wilcoxon(100 - accuracies["icl-dcr"]).pvalue < 0.01
    assert list(cells.index) == [0, 1, 2, 4] and cells["DA4ICL (Ours)"][4] == "100.00 ± 0.00†"
    assert [row["Sig."] for row in table("table_6")] == ["–", "✓"]

    costs = table_text("table_9_10")
    for folder in Path("artifacts").glob("*/"):
        if folder.name != "memo":
            shutil.rmtree(folder)
    _, tokens = run_here()
    assert tokens == 0 and table_text("table_9_10") == costs


def test_overlap_is_listed_and_left_out_of_the_disjoint_metrics(paper):
    assert read_results("overlap")[["id", "support_id", "reason"]].to_numpy().tolist() == [
        ["001-0", "S001", "participant"],
        ["001-2", "S001", "text"],
    ]
    assert pd.read_parquet("results/transcripts.parquet").query("overlap")["id"].tolist() == ["001-0", "001-2"]
    rows = read_results("predictions").query("corpus == 'pitt' and method == 'tfidf' and seed == 0")
    metrics = read_results("metrics").query("corpus == 'pitt' and method == 'tfidf' and metric == 'f1'")
    expected = [f1_score(part["label"], part["predicted"], pos_label="AD") for part in (rows, rows[2:])]
    assert metrics["mean"].tolist() == pytest.approx(expected) and metrics["n"].tolist() == [5, 3]


def test_the_report_needs_no_network_and_holds_no_transcript(paper):
    page = Path("results/report.html").read_text()
    assert not re.search(r"""(src|href)=["'](?!data:|#)|url\(|<script""", page)
    shareable = [
        page,
        *(path.read_text(errors="ignore") for path in Path("results/tables").iterdir()),
        Path("results/run.json").read_text(),
    ]
    for text in da4icl.load().transcripts["text"]:
        assert not any(text[:25] in output for output in shareable)
    assert page.index("leaves out 2 of the 5 transcripts of pitt") < page.index('id="tables"')


def test_no_table_of_the_paper_is_wider_than_a_page(paper):
    tables = re.findall(
        r"<table>.*?</table>",
        Path("results/report.html").read_text().partition('id="table_14"')[2].partition("</section>")[0],
        re.DOTALL,
    )
    columns = [re.findall(r"<th>([^<]*)</th>", each) for each in tables]
    expected = [name.split()[-1] for name in list(table("table_14")[0])[2:-1]]
    assert [name for own in columns for name in own] == expected and max(map(len, columns)) <= 8


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex")
def test_the_latex_tables_compile(paper):
    compile_latex()


def test_bold_underline_and_the_verdict_follow_the_numbers(llama):
    queries = transcripts("queries", 20)
    methods = ["da4icl", "icl-random"]
    for name, wrong in (("perfect", 0), ("good", 1), ("poor", 16)):
        answers = [(t.id, {"AD": "HC", "HC": "AD"}[t.label] if n < wrong else t.label) for n, t in enumerate(queries)]
        write_table(f"{name}.csv", [("id", "predicted"), *answers])
        methods.append({"name": name, "use": "imported", "path": f"{name}.csv"})
    make_study(llama, n_queries=20, methods=methods, reference="good")
    run_here()
    latex = Path("results/tables/table_8.tex").read_text()
    assert r"perfect & N/A & \textbf{100.00} &" in latex and r"good & N/A & \underline{95.00} &" in latex
    page = Path("results/report.html").read_text()
    verdicts = dict(re.findall(r">(\w+) minus good<.*?<small>(.*?)</small>", page))
    assert (verdicts["poor"], verdicts["perfect"]) == ("worse", "too few people to tell")
    assert {row["Method"]: row for row in table("comparison_test")}["poor"]["p, t over seeds"] == "not defined"


@pytest.mark.figures
def test_a_users_names_stay_text_everywhere(llama):
    name = "=SUM(1) <b>&amp; $x^{$ \\input 5% `touch hit` ../_a|b"
    corpora = [{"name": "train", "path": "train.csv"}, {"name": name, "path": "test.csv"}]
    make_study(
        llama, corpora=corpora, methods=[{"name": name, "use": "da4icl"}, "icl-random"], report={"transcripts": True}
    )
    write_corpus("test.csv", [replace(t, id=f"@{t.id}", text=f"<script>{t.text}") for t in transcripts("queries", 4)])
    run_here()
    page = Path("results/report.html").read_text() + Path("results/people.html").read_text()
    assert "<b>" not in page and "<script>" not in page and "&lt;script&gt;" in page
    assert pd.read_csv("results/predictions.csv").loc[0, ["corpus", "id", "method"]].tolist() == [
        f"'{name}",
        "'@q00",
        f"'{name}",
    ]
    assert pd.read_parquet("results/predictions.parquet").loc[0, "method"] == name
    assert table("table_1")[0]["Dataset"] == f"'{name}"
    if shutil.which("pdflatex"):
        compile_latex()


def test_escaping():
    sample = Table("t", "T", ["a_b"], [[Cell("[1] 5% & *x*|", "best")]])
    assert r"\textbf{{[}1{]} 5\% \& {*}x{*}\textbar{}}" in as_latex(sample)
    sample = Table("t", "T", ["a"], [[Cell("BERT_f")], [Cell("BERT_finetuned")]], scripted=["BERT_f"])
    assert "BERT$_{\\mathrm{f}}$ \\\\\nBERT\\_finetuned" in as_latex(sample)
    sample.rows = [[Cell("[1] 5% & *x*|")]]
    assert r"| \[1\] 5% \& \*x\*\| |" in as_markdown(sample)


def test_a_study_without_query_labels_is_predicted_and_half_precision_reports_its_noise(llama, monkeypatch):
    # Whether rounding differs on a tiny model depends on the CPU, so the reused path is put slightly off.
    dense = attention._dense
    monkeypatch.setattr(attention, "_dense", lambda *arguments: 1.01 * dense(*arguments))
    make_study(llama, prompt=SHORT_PROMPT | {"answer_turn": "user"})  # under which some margins lie near 0
    configure(model=yaml.safe_load(Path("config.yaml").read_text())["model"] | {"dtype": "bfloat16"})
    write_corpus("test.csv", [replace(t, label="") for t in transcripts("queries", 4)])
    run_here()
    assert len(read_results("predictions")) == 16 and read_results("metrics").empty
    noise = json.loads(Path("results/run.json").read_text())["margin_noise"]
    within = (read_results("predictions")["margin"].abs() <= noise).sum()
    assert 0 < noise < 1 and f"{within} of 16 margins" in Path("results/report.html").read_text()


@pytest.mark.figures
def test_the_report_leads_with_the_answer_and_speaks_of_this_cohort_alone(llama):
    sweeps = [
        {"use": "icl-random", "sweep": {"pairs": [1, 2]}},
        {"use": "da4icl", "sweep": {"blocks": ["first 2", "2-3"]}},
    ]
    methods = [{"name": "_mine", "use": "tfidf", "calibrate": True}, "da4icl", *sweeps]
    make_study(
        llama, 16, 8, methods=methods, vectors="own", comparisons=[["_mine", "da4icl"]], max_transcript_tokens=99
    )
    run_here()
    page = Path("results/report.html").read_text()
    order = [
        "On test, the method “_mine” ",
        *(f'<h2 id="{name}"' for name in ("participants", "accuracy", "limitations", "speech", "methods")),
        'id="more"',
    ]
    places = list(map(page.index, [*order, 'id="differences_test"', 'id="reliability"']))
    assert places == sorted(places)
    shown = page.partition('id="config"')[0]
    assert not re.search(r"paper(&#39;|')s|\d†|\[pairs=", shown) and "icl-random, 1 pair<" in shown
    assert table("results_test")[2]["Method"] == "icl-random[pairs=1]"
    images = {
        alt: base64.b64decode(svg).decode() for alt, svg in re.findall(r'alt="(\w+ \w+)[^"]*" src="[^,]*,([^"]*)', page)
    }
    assert ">_mine<" in images["ROC curves"] and ">da4icl, blocks first 2<" in images["Each schedule"]
    written, run = Path("results/methods.txt").read_text(), json.loads(Path("results/run.json").read_text())
    facts = [
        run["revision"],
        "float32",
        "“Describe.”",
        "temperature 0.1",
        "8 transcripts",
        "first 99 tokens",
        "_mine with da4icl",
    ]
    assert [fact for fact in facts if fact not in written] == []


def test_letters_that_no_font_has_are_named(monkeypatch):
    monkeypatch.setattr(plotting.font_manager, "findSystemFonts", list)
    assert plotting.style_for(["Ångström γ", "痴呆"])[1] == "呆痴"
