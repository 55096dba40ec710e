"""The package as users get it: installed outside the checkout, and run through its command alone."""

import os
import site
import sys
from pathlib import Path

import pytest
import yaml
from helpers import transcripts
from studies import ENV, ROOT, SHORT_PROMPT, STARTUP, command, configure, read_results, run_here, write_corpus

from da4icl.commands.init import init_study
from da4icl.errors import StudyError


def test_a_wheel_runs_a_cohort_and_predicts_with_no_checkout(llama, monkeypatch):
    monkeypatch.setitem(ENV, "PYTHONPATH", STARTUP)  # without anything that leads to a checkout
    command(sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", Path.cwd() / "dist", cwd=ROOT)
    command(sys.executable, "-m", "venv", "--without-pip", "env")
    python, da4icl = Path("env/bin/python").absolute(), Path("env/bin/da4icl").absolute()
    command(sys.executable, "-m", "pip", "--python", python, "install", "--no-deps", *Path("dist").glob("*.whl"))
    # The dependencies are borrowed. A path added in this way does not bring the editable checkout with it.
    (packages,) = Path("env").absolute().glob("lib/python*/site-packages")
    (packages / "dependencies.pth").write_text(os.linesep.join(site.getsitepackages()))
    assert str(packages) in command(python, "-c", "import da4icl; print(da4icl.__file__)").stdout
    for file in (ROOT / "workflow").glob("*/*.*"):
        assert (packages / "da4icl/bundled" / file.relative_to(ROOT)).read_bytes() == file.read_bytes()

    command(da4icl, "init", "demo", "--example")
    assert len(list(Path("demo/examples").rglob("*.cha"))) == 36
    write_corpus("my: cohort.csv", transcripts("support", 28))
    command(da4icl, "init", "study", "--cohort", "my: cohort.csv")
    monkeypatch.chdir("study")
    configure(model={"name": str(llama), "threads": 1}, prompt=SHORT_PROMPT, folds=2, seeds=2)
    run_here("linear")  # the wheel has the same scripts, and each would import torch anew
    command(python, "-m", "snakemake", "--cores", "1", "--resources", "gpu=1")
    assert "Results for 28 participants" in Path("results/summary.txt").read_text()
    assert "Results for 28 participants" in command(da4icl, "run").stdout
    assert set(read_results("predictions")["method"]) == {"recipe", "probe", "tfidf"}
    assert Path("results/report.html").exists()
    predicted = command(da4icl, "predict", "../demo/examples/test/T001.cha").stdout.splitlines()
    assert predicted[1].startswith("T001,") and ",recipe," in predicted[1]


@pytest.mark.parametrize("name", ["a #b: {cohort}.csv", 'é "x" \\ 🍪.csv'])
def test_a_cohorts_path_stays_text_and_is_relative_inside_the_study(name):
    Path(name).touch()
    init_study(Path("beside"), "cohort", Path(name))
    init_study(Path(), "cohort", Path(name))
    paths = [yaml.safe_load(Path(f, "config.yaml").read_bytes())["corpora"][0]["path"] for f in ("beside", ".")]
    assert paths == [str(Path(name).absolute()), name]


@pytest.mark.parametrize(("cohort", "message"), [("gone", "no such file or folder"), (".", "lies in the cohort")])
def test_a_cohort_that_cannot_be_used_makes_no_study(cohort, message):
    with pytest.raises(StudyError, match=message):
        init_study(Path("study"), "cohort", Path(cohort))
    assert not Path("study").exists()
