"""An exported method scores as its study did, and holds nothing of the study's people."""

import hashlib
import json
import shutil
from contextlib import chdir
from itertools import pairwise
from pathlib import Path

import pandas as pd
import pytest
from clinic import make_clinic, people, run_without_pages
from helpers import transcripts
from safetensors.numpy import load_file
from studies import invoke, make_cohort, write_corpus

import da4icl
from da4icl.commands.export import export
from da4icl.errors import StudyError

WORDS = {"use": "tfidf", "min_people": 5}
METHODS = ["recipe", {"name": "plain", "use": "blend", "of": ["probe", WORDS]}, "probe", WORDS | {"calibrate": True}]
NEW = dict(zip("abcd", [*people("fresh", 3)["text"], "zebra"], strict=True))


@pytest.mark.parametrize("kind", ["two", "three", "number"])
def test_an_export_predicts_the_same_after_its_study_is_gone(llama, kind):
    Path("study").mkdir()
    with chdir("study"):
        changes = {"two": {"ignore_labels": ["MCI"]}, "three": {}, "number": {"target": "mmse"}}[kind]
        support, _ = make_clinic(llama, 30, methods=METHODS, drop_phrases=["curtain"], **changes)
        support["id"], support.loc[0, "text"] = "patient-" + support["id"], "my name is Quirinus Oddfellow"
        support.to_csv("train.csv", index=False)
        run_without_pages()
        expected = {name: da4icl.predict(texts=NEW, method=name) for name in ("recipe", "plain", "probe", "tfidf")}
        for name in expected:
            export(Path("..", name), name)
    shutil.rmtree("study")
    for name, table in expected.items():
        found = da4icl.predict(texts=NEW, export=name)
        pd.testing.assert_frame_equal(found.drop(columns="warning"), table.drop(columns="warning"), atol=1e-5)
        assert "far shorter" in found["warning"][3]
        data = b"".join(path.read_bytes() for path in Path(name).iterdir()).lower()
        pairs = {" ".join(words[n : n + 3]) for words in support["text"].str.split() for n in range(len(words) - 2)}
        assert not [secret for secret in ("patient-", "quirinus", "oddfellow", *pairs) if secret.encode() in data]


def test_an_export_holds_no_term_that_fewer_than_five_people_said():
    blend = {"name": "written-out", "use": "blend", "of": ["tfidf", "measures"]}
    methods = ["tfidf", blend, WORDS | {"name": "shared"}]
    support, _ = make_clinic("no model is needed", 30, 0, methods=methods, ignore_labels=["MCI"])
    support = support.query("label != 'MCI'").reset_index(drop=True)
    support["participant"] = [f"p{n % 4}" if n < 8 else f"p{n}" for n in range(20)]  # four people come twice
    support.loc[:7, "text"] += " elm street"
    support.loc[:8, "text"] += " oak road"
    support.to_csv("train.csv", index=False)
    run_without_pages()
    for name in ("tfidf", "written-out"):
        with pytest.raises(StudyError, match=r"`\{use: tfidf, min_people: 5\}`.*--method: shared"):
            invoke("export", "out", "--method", name)
    invoke("export", "out", "--method", "shared")

    arrays = load_file("out/weights.safetensors")
    speakers = {}
    for person, text in zip(support["participant"], support["text"], strict=True):
        words = text.replace(".", "").split()
        for term in (*words, *map(" ".join, pairwise(words))):
            speakers.setdefault(term, set()).add(person)
    for hashes, salt in [("0/terms", "0/salt"), ("common_words/hashes", "common_words/salt")]:
        key = arrays[salt].tobytes()
        digests = {term: hashlib.blake2b(term.encode(), digest_size=8, key=key).digest() for term in speakers}
        found = [term for term in speakers if int.from_bytes(digests[term], "little") in arrays[hashes].tolist()]
        assert len(found) == len(arrays[hashes]) and min(len(speakers[term]) for term in found) == 5
        assert "oak" in found and "elm" not in found


def test_the_card_the_refusals_and_damage(llama):
    shutil.copytree(llama, "model")
    make_cohort("model", methods=["icl-semantic", "probe", WORDS], folds=2)
    run_without_pages()
    with pytest.raises(StudyError, match=r"icl-semantic puts training transcripts into every prompt.*probe, tfidf"):
        export(Path("out"))
    assert not Path("out").exists()
    export(Path("out"), "probe")
    with pytest.raises(StudyError, match="out exists"):
        export(Path("out"), "tfidf")
    assert len({path.stat().st_mode for path in Path("out").iterdir()}) == 1
    row = da4icl.load().metrics.query("method == 'probe' and metric == 'auroc'").iloc[0]
    card = Path("out/README.md").read_text()
    assert f"{row['mean']:.2f} ({row['ci_low']:.2f} to" in card and "24 transcripts" in card and "in 2 folds" in card

    write_corpus("new.csv", transcripts("fresh", 2))
    before = da4icl.predict("new.csv", export="out")
    Path("model").rename("moved")
    with pytest.raises(StudyError, match="Give its folder with --model"):
        da4icl.predict("new.csv", export="out")
    assert da4icl.predict("new.csv", export="out", model="moved").equals(before)

    manifest, weights = json.loads(Path("out/export.json").read_text()), Path("out/weights.safetensors")
    weights.write_bytes(weights.read_bytes()[:-1] + b"x")
    for changes, message in [
        ({}, "safetensors is missing or damaged"),
        ({"format_version": 4}, "newer da4icl"),
        ({"is_typed": False}, "was edited"),
    ]:
        Path("out/export.json").write_text(json.dumps(manifest | changes))
        with pytest.raises(StudyError, match=message):
            da4icl.predict("new.csv", export="out", model="moved")
