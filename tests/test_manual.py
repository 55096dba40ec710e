"""The manual's commands and code run, its links lead somewhere, and its reference is the code's."""

import os
import re
import runpy
import shlex
from pathlib import Path

import pytest
import yaml
from studies import ROOT, command, invoke, run_here

import da4icl
from da4icl.commands.check import overrides_among
from da4icl.corpus.files import TABLES, TRANSCRIPTS
from da4icl.evaluation.metrics import METRIC_TABLE
from da4icl.methods.registry import METHODS
from da4icl.study import results_folder

DOCS = ROOT / "docs"
PAGES = [ROOT / "README.md", *sorted(DOCS.glob("*.md"))]


def blocks(page, language):
    return re.findall(rf"(?s)```{language}\n(.*?)```", (DOCS / page).read_text())


def follow(lines, llama):
    """Runs the commands, and gives what they print. All but `run` stay in this process, which has torch already."""
    printed = []
    for program, *words in map(shlex.split, lines):
        if program == "cd":
            os.chdir(*words)
            if words == ["study"]:  # with the tiny model in place of the one that `init` names, and fewer repeats
                config = Path("config.yaml")
                with_tiny_model = re.sub(r"HuggingFaceTB/\S*", str(llama), config.read_text())
                config.write_text(re.sub(r"(?m)^seeds: \d+", "seeds: 2", with_tiny_model))
        elif words[0] == "run":
            run_here("linear", **overrides_among(words[1:]))  # the jobs that other tests run in processes of their own
            printed.append(command(program, *words).stdout)
        else:
            done = invoke(*words)
            assert program == "da4icl" and done.exit_code == 0, done.output
            printed.append(done.stdout)
    return "".join(printed)


def test_the_tutorial_and_the_python_page_run_as_written(llama, capsys):
    printed = follow("".join(blocks("tutorial.md", "sh")).splitlines(), llama)
    assert (
        'drop_phrases: [] -> ["uh", "um"]' in printed
        and "B minus A" in printed
        and Path("study/results/report.html").exists()
    )
    from_study, from_export = (line.split(",") for line in printed.splitlines() if line.startswith("T001,"))
    assert from_study[1] == from_export[1] and float(from_study[2]) == pytest.approx(float(from_export[2]), abs=1e-4)

    names = {}
    exec("".join(blocks("python.md", "python")), names)
    assert len(names["search"].cv_results_["params"]) == 2 and "T012" in capsys.readouterr().out
    fewest, _, most = names["scores"].mean(1)
    assert list(names["sizes"]) == [6, 12, 18] and 0.5 < fewest < most


def test_the_reference_is_current_and_complete():
    page = (DOCS / "reference.md").read_text()
    assert page == runpy.run_path(str(DOCS / "reference.py"))["page"](), "Run `make docs`."
    assert all(f"`{name}." in page for name in results_folder._DATA.split("|"))
    assert yaml.safe_load((ROOT / "CITATION.cff").read_text())["version"] == da4icl.__version__


@pytest.mark.parametrize(
    ("page", "names"),
    [
        ("method.md", METHODS),
        ("outputs.md", [metric.name for metric in METRIC_TABLE]),
        ("data.md", [*TRANSCRIPTS, *TABLES]),
    ],
)
def test_the_manual_names_every_method_metric_and_format(page, names):
    text = (DOCS / page).read_text()
    assert [name for name in names if f"`{name}`" not in text] == [], f"Describe these in docs/{page}."


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for file, heading in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / file if file else page
        assert target.exists(), file
        titles = re.findall(r"(?m)^#+ (.*)", target.read_text()) if heading else []
        assert not heading or heading in (re.sub(r"[^\w -]", "", t.lower()).replace(" ", "-") for t in titles), heading
