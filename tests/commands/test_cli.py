import json
from pathlib import Path

import h5py
import layouts
import pandas as pd
import pytest
import reference
import tiny
from helpers import transcripts
from layouts import chat, write
from reference import Reference
from studies import ROOT, command, configure, invoke, make_study, planned_jobs, read_results, run_here, write_corpus

from da4icl import __version__
from da4icl.errors import StudyError
from da4icl.retrieval import Transcript


def test_text_prints_a_line_a_transcript():
    files = (
        write("a.cha", chat("&-uh Hi .", "*INV:\tyes .")),
        write("b.txt", "A cup ."),
        write("c.tsv", "id\ttext\n1\tX"),
    )
    assert invoke("text", *files).stdout == "uh hi.\na cup.\nx\n"
    assert invoke("text", "a.cha", "--speaker", "INV").stdout == "yes.\n"
    failed = command("da4icl", "text", "a.cha", "gone.cha", ok=False)
    assert "gone.cha: No such file" in failed.stderr and "Traceback" not in failed.stderr


def test_the_version():
    assert invoke("--version").stdout == f"da4icl {__version__}\n"


def test_check_takes_overrides_as_a_run_does(llama):
    make_study(llama)
    write("more.yaml", "methods: [icl-zero]")
    assert "gamma has 5 values" in invoke("check", "--config", "seeds=1", "gamma=[1,1,1,1,1]").stdout
    assert "1 of 1 model jobs" in invoke("check", "--configfile", "more.yaml").stdout
    for words, message in {("--config", "gamma"): "Bad --config", ("gamma=1",): "after --config"}.items():
        with pytest.raises(StudyError, match=message):
            invoke("check", *words)


def test_init_overwrites_nothing():
    invoke("init", "my study")
    assert "meta-llama/Llama-3.1-8B-Instruct" in Path("my study/config.yaml").read_text()
    with pytest.raises(StudyError, match=r"config\.yaml exists"):
        invoke("init", "my study", "--example")
    assert not Path("my study/examples").exists()


def test_every_output_of_the_example_says_what_it_is_made_from(llama):
    invoke("init", ".", "--example")
    configure(model={"name": str(llama), "threads": 1}, seeds=1, max_transcript_tokens=20)
    run_here()
    said = "model-written and model-labelled"
    for path in Path("results").rglob("[!.]*.*"):
        if path.suffix == ".parquet":
            assert said in pd.read_parquet(path)["note"][0]
        elif path.suffix not in (".png", ".pdf") and path.name != "overlap.csv":  # which has no rows
            assert said in path.read_text(errors="ignore"), path
    assert all(said in invoke(*words).output for words in (["explain", "T001"], ["check"], ["text", "examples/test"]))
    assert len(list((ROOT / "examples").rglob("*.cha"))) == len(pd.read_parquet("results/transcripts.parquet")) == 36


def test_explain_gives_all_that_it_takes_to_recompute_the_margin(llama):
    make_study(llama)
    run_here(gamma=2)
    configure(gamma=0.1, prompt={"system": "Edited since."})
    shown, ref = json.loads(invoke("explain", "q01", "--json").stdout), Reference(llama)
    vectors = [ref.vector(demo["sub_token_ids"]) for demo in shown["demos"]]
    edit = reference.anchoring([demo["anchor"] for demo in shown["demos"]], vectors, shown["gamma"], shown["mu"])
    assert shown["gamma"] == [2] * 4
    assert ref.margin(shown["token_ids"], shown["label_token_ids"], edit) == pytest.approx(shown["margin"], abs=1e-4)
    assert shown["margin"] == pytest.approx(read_results("predictions").query("id == 'q01'")["margin"].iloc[0])

    (path,) = Path("artifacts/vectors").rglob("*.h5")
    with h5py.File(path) as file:
        row = list(file["ids"].asstr()).index(shown["demos"][0]["id"])
        assert list(file["sub_demos"].asstr()[row]) == shown["demos"][0]["sub_demos"]
        assert file["layers/2"][row] == pytest.approx(vectors[0][2].numpy(), abs=1e-3)
        assert file["mu"][:].tolist() == shown["mu"]
    assert invoke("explain", "q01", "--method", "icl-dcr").stdout.count("->⚓") == 8
    with pytest.raises(StudyError, match="No scored transcript has the id or the participant 'nobody'"):
        invoke("explain", "nobody")


def test_all_problems_come_together_before_the_model_loads(llama):
    write("a/cc/1.cha", chat("*INV:\thello ."))
    write("a/cc/2.cha", chat("fine .", "*PAR no colon ."))
    write("a/cc/3.cha", chat("one ."))
    write("a/cd/3.cha", chat("two ."))
    write("b.csv", "id,text\nx,a cup.\nlong," + "the " * 5000)
    write("l.csv", "id,label\nx,MCI\ny,AD")
    corpora = [{"name": "train", "path": "a"}, {"name": "test", "path": "b.csv", "label_file": "l.csv"}]
    make_study(llama, corpora=corpora, gamma=[1] * 5)
    checked = invoke("check")
    with pytest.raises(StudyError) as refusal:
        run_here()
    for message in (
        "a/cc/1.cha: no participant speech",
        "a/cc/2.cha:7: the speaker's code lacks its colon",
        "a/cd/3.cha: duplicate id '3'",
        "l.csv:2: unknown label 'MCI'",
        "l.csv:3: 'y' has a label but no transcript",
        "too few training transcripts labelled AD: 1, and da4icl needs 5",
        "The prompt for test/long takes",
        "gamma has 5 values for 4 layers",
    ):
        assert message in str(refusal.value) and message in checked.stdout
    assert checked.exit_code == 1 and not any(Path("artifacts").rglob("*.npz")) and not Path("artifacts/embed").exists()


def test_a_prompt_that_may_not_fit_is_a_warning_now_and_an_error_after_the_index():
    make_study(tiny.save_model("model", max_position_embeddings=400), methods=["icl-dcr"])
    write_corpus("train.csv", [*transcripts("support", 12), Transcript("", "big", "the " * 330, "AD")])
    checked = invoke("check")
    assert checked.exit_code == 0 and "the run will stop after the index" in checked.stdout
    with pytest.raises(StudyError, match=r"train/big.*max_transcript_tokens"):
        run_here()
    assert not any(job.artifact.is_done for job in planned_jobs() if job.rule in ("score", "extract_vectors"))


def test_check_shows_the_study_and_writes_nothing(llama):
    corpora = [{"name": "train", "path": layouts.adress_train("train")}, {"name": "pitt", "path": layouts.pitt("Pitt")}]
    make_study(llama, corpora=corpora)
    before = set(Path().rglob("*"))
    shown = " ".join(invoke("check").stdout.split())
    for part in (
        "train AD 6 6 62.5 ± 1.9 3 / 3 23.0 ± 1.6",
        layouts.speech("S001"),
        "pitt/001-0 and train/S001: participant",
        "2 of 5 texts overlap",
        "tokens",
        "memory",
        "disk",
    ):
        assert part in shown
    assert set(Path().rglob("*")) == before


def test_an_ascii_locale_does_not_stop_output():
    assert command("da4icl", "text", write("a.txt", "Café"), env={"PYTHONIOENCODING": "ascii"}).stdout == "café\n"
