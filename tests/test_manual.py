"""The manual's commands and examples run, its links lead somewhere, and its reference is the code's."""

import doctest
import inspect
import os
import re
import runpy
import shlex
import tarfile
from pathlib import Path

import pandas as pd
import pytest
import typer
import yaml
from helpers import sentence, transcripts
from snakemake.cli import get_argument_parser
from studies import ROOT, SHORT_PROMPT, command, invoke, manifests, run_here, write_corpus, write_table

import da4icl
from da4icl.cli import app
from da4icl.commands.check import overrides_among
from da4icl.config.loading import parse_settings
from da4icl.methods.registry import METHODS
from da4icl.study.result_files import DATA, PAGES

DOCS = ROOT / "docs"
README = ROOT / "README.md"
WRITTEN = [README, *sorted(page for page in DOCS.glob("*.md") if page.name != "reference.md")]
REFERENCE = runpy.run_path(str(DOCS / "reference.py"))
PUBLIC = REFERENCE["public_names"]()


def pages(chosen):
    return pytest.mark.parametrize("page", chosen, ids=lambda page: page.name)


def blocks(page, language):
    return re.findall(rf"(?s)```{language}\n(.*?)```", (DOCS / page).read_text())


def make_quick(config, llama):
    """Puts in the tiny model for the one that `init` names, and fewer repeats."""
    text = re.sub(r"(HuggingFaceTB|meta-llama)/\S*", str(llama), config.read_text())
    config.write_text(re.sub(r"(?m)^seeds: \d+", "seeds: 2", text))


def follow(script, llama):
    """Runs the commands, and gives what they print. Model work stays in this process, which has torch already."""
    printed = []
    for program, *words in filter(None, (shlex.split(line, comments=True) for line in script.splitlines())):
        if program == "cd":
            os.chdir(*words)
        elif program == "snakemake" or words[0] == "run":
            run_here("linear", **overrides_among(words if program == "snakemake" else words[1:]))
            printed.append(command(program, *words).stdout)
        else:
            done = invoke(*words)
            assert program == "da4icl" and done.exit_code == 0, done.output
            printed.append(done.stdout)
            if words[0] == "init":
                make_quick(Path(words[1], "config.yaml"), llama)
    return "".join(printed)


def run_example(name):
    """Runs the example in a public name's docstring."""
    example = doctest.DocTestParser().get_doctest(inspect.getdoc(PUBLIC[name]), {}, name, None, 0)
    failed, tried = doctest.DocTestRunner().run(example)
    assert tried and not failed, name


def assert_result_files_are_as_described():
    written = {path.name for path in Path("results").glob("[!.]*.*")}
    assert written - {*PAGES, *DATA} == {"predictions.parquet", "metrics.parquet"}
    assert {*PAGES, *DATA} - written == {"visits.csv", "layers.csv"}
    for name in written & DATA.keys():
        table = (pd.read_csv if name.endswith(".csv") else pd.read_parquet)(f"results/{name}")
        assert set(DATA[name].columns.split()) <= set(table), name


def test_the_tutorial_and_the_pages_that_continue_it_run_as_written(llama, capsys):
    printed = follow("".join(blocks("tutorial.md", "sh")), llama)
    assert 'drop_phrases: [] -> ["uh", "um"]' in printed and "B minus A" in printed
    assert_result_files_are_as_described()

    *sharing, removal = blocks("sharing.md", "sh")
    printed = follow("".join(sharing), llama)
    from_study, from_export = (line.split(",") for line in printed.splitlines() if line.startswith("T001,"))
    assert from_study[1] == from_export[1] and float(from_study[2]) == pytest.approx(float(from_export[2]), abs=1e-4)
    assert "external validation" in Path("results/report.html").read_text()

    os.chdir("..")
    assert set(blocks("python.md", "sh")[0].splitlines()) <= {
        "cd ..",
        *"".join(blocks("tutorial.md", "sh")).splitlines(),
    }
    names = {}
    exec("".join(blocks("python.md", "python")), names)
    assert len(names["search"].cv_results_["params"]) == 2 and "T012" in capsys.readouterr().out
    run_example("da4icl.load")
    run_example("da4icl.predict")

    os.chdir("study")
    Path("../demo/examples/train/dementia/S002.cha").unlink()
    assert "Deleted" in follow(removal, llama) and not Path("results/people.html").exists()


def test_the_readmes_commands_run_and_a_new_gamma_reruns_no_vectors(llama):
    _, own_data, in_the_clone = blocks(README, "sh")
    follow("da4icl init . --example", llama)
    first, new_gamma, on_slurm = in_the_clone.splitlines()
    follow(first, llama)
    before = manifests()
    follow(new_gamma, llama)
    assert {path.parts[1] for path, _ in manifests().keys() - before.keys()} == {"validate", "score", "infer", "report"}
    assert "profiles/slurm" in on_slurm  # which tests/study/test_slurm.py runs

    (table,) = blocks(README, "csv")
    header, *rows = (line.split(",") for line in table.splitlines())
    more = [[f"x{n}", *rows[n % 2][1:-1], sentence(n)] for n in range(22)]
    write_table("cohort.csv", [header, *rows, *more])
    assert "Results for 24 participants" in follow(own_data.replace("~/", "").partition("activate")[2], llama)


def test_the_page_on_text_classification_runs(llama):
    write_corpus("train.csv", transcripts("support", 16))
    write_corpus("test.csv", transcripts("queries", 8))
    follow(*blocks("text.md", "sh"), llama)
    assert len(da4icl.load().predictions.query("method == 'da4icl' and seed == 0")) == 8


@pytest.mark.parametrize("name", ["da4icl.Classifier", "da4icl.Regressor", "da4icl.StudyError"])
def test_a_docstrings_example_runs(name):
    run_example(name)


def test_the_example_of_upgrading_runs_on_an_earlier_pickle():
    with tarfile.open(ROOT / "tests/releases/8dc38a0.tar.xz") as archive:
        archive.extractall(filter="data")
    Path("recipe.pickle").rename("old.pkl")
    run_example("da4icl.upgrade_estimator")


@pytest.mark.parametrize("name", [name for name in PUBLIC if ".methods." in name])
def test_the_example_of_a_base_class_is_a_method_that_works(name, llama):
    source = "".join(example.source for example in doctest.DocTestParser().get_examples(inspect.getdoc(PUBLIC[name])))
    Path("mine.py").write_text(source)
    method = {"use": "mine.py:" + re.search(r"class (\w+)", source)[1]}
    config = {"model": {"name": str(llama), "threads": 1}, "prompt": SHORT_PROMPT}
    support = transcripts("support", 12)
    classifier = da4icl.Classifier(method, config).fit([t.text for t in support], [t.label for t in support])
    assert len(set(classifier.decision_function(["uh the boy is uh falling", "the girl", sentence(1)]))) > 1


def test_every_public_name_has_an_example():
    assert [name for name, thing in PUBLIC.items() if ">>>" not in inspect.getdoc(thing)] == []


@pages(WRITTEN)
def test_every_command_exists_with_its_options(page):
    """Also those that need a cluster, a recording or data that the tests lack."""
    commands = typer.main.get_command(app).commands
    lines = [*"".join(blocks(page, "sh")).splitlines(), *re.findall(r"`([^`\n]+)`", page.read_text())]
    for line in filter(re.compile(r"(da4icl|snakemake) ").match, lines):
        program, *words = shlex.split(line, comments=True)
        if program == "da4icl":
            name, *words = words
            own = {option for parameter in commands[name].params for option in parameter.opts}
            words = [word for word in words if word not in own]
            if not commands[name].context_settings.get("ignore_unknown_options"):
                assert not any(word.startswith("--") for word in words), line
                continue
        assert get_argument_parser().parse_known_args(words)[1] == [], line


@pages(WRITTEN)
def test_every_config_is_valid_and_every_script_exists(page):
    os.chdir(ROOT)
    for block in blocks(page, "yaml"):
        config = yaml.safe_load(block)
        parse_settings({"methods": ["recipe", "tfidf"]} | config)
    assert [name for name in re.findall(r"benchmarks/[\w/-]+\.\w+", page.read_text()) if not Path(name).exists()] == []


def test_the_reference_is_current():
    assert (DOCS / "reference.md").read_text() == REFERENCE["page"](), "Run `make docs`."
    assert yaml.safe_load((ROOT / "CITATION.cff").read_text())["version"] == da4icl.__version__


def test_the_method_page_names_every_method():
    text = (DOCS / "method.md").read_text()
    assert [name for name in METHODS if f"`{name}`" not in text] == []


def test_the_manual_stays_short_and_the_readme_leads_to_every_page():
    assert sum(len(page.read_text().split()) for page in WRITTEN) <= 15_000
    assert [page.name for page in DOCS.glob("*.md") if f"(docs/{page.name}" not in README.read_text()] == []


@pages([*WRITTEN, DOCS / "reference.md", ROOT / "CHANGELOG.md", ROOT / "examples/README.md"])
def test_links_lead_somewhere(page):
    for file, heading in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / file if file else page
        assert target.exists(), file
        titles = re.findall(r"(?m)^#+ (.*)", target.read_text()) if heading else []
        assert not heading or heading in (re.sub(r"[^\w -]", "", t.lower()).replace(" ", "-") for t in titles), heading
