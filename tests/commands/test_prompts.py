"""What a study shows of its prompts, answers and task vectors, against plain Transformers."""

import numpy as np
import pytest
import torch
from reference import Reference
from studies import invoke, make_study, read_results, run_here
from transformers import AutoTokenizer

import da4icl
from da4icl.commands.explain import explain
from da4icl.errors import StudyError

FEW = {"retrieval": "semantic", "pairs": 1}


def greedy(ref, tokens, count):
    written = []
    while len(written) < count and 2 not in written:  # the end token
        written.append(int(ref.run([*tokens, *written])[0].argmax()))
    return written


def test_what_the_model_wrote_is_kept_and_every_prompt_is_shown(llama):
    methods = ["icl-semantic", {"use": "icl-ensemble", "members": 2}, {"use": "tv-add", "layer": 1} | FEW, "tfidf"]
    make_study(llama, methods=methods, pairs=1, seeds=1, decode="generate", temperature=0)
    run_here()
    ref, tokenizer = Reference(llama), AutoTokenizer.from_pretrained(llama)
    rows = da4icl.load().predictions.query("id == 'q01'").set_index("method")
    assert rows["generated"].isna().to_dict() == {name: name == "tfidf" for name in rows.index}
    assert len(read_results("predictions")) == 4 * 4  # although a random model writes control characters

    def assert_begins_as_greedy(text, shown):
        assert text.startswith(tokenizer.decode(greedy(ref, shown["token_ids"], 3)).rstrip("�"))

    plain = explain("q01", name="icl-semantic")
    assert plain["generated"] == rows["generated"]["icl-semantic"]
    assert_begins_as_greedy(plain["generated"], plain)
    assert f"The model wrote {plain['generated']!r}" in invoke("explain", "q01", "--method", "icl-semantic").output

    ensemble = explain("q01", name="icl-ensemble")
    for text, member in zip(ensemble["generated"].split(" | "), ensemble["members"], strict=True):
        assert_begins_as_greedy(text, member)
    assert all(m["prompt"] in invoke("explain", "q01", "--method", "icl-ensemble").output for m in ensemble["members"])

    shown = explain("q01", name="tv-add")
    source = shown["task_vector"]
    vector = ref.vector(source["token_ids"])[source["layer"]]

    def mix(layer, states):
        if layer == source["layer"]:
            states[-1] = torch.lerp(states[-1], vector, source["strength"])

    assert rows["margin"]["tv-add"] == pytest.approx(
        ref.margin(shown["token_ids"], shown["label_token_ids"], mix), abs=1e-4
    )
    assert source["prompt"] in invoke("explain", "q01", "--method", "tv-add").output


def test_the_task_vectors_of_a_cross_validated_study(llama):
    anchored = {"use": "da4icl", "sub_retrieval": "semantic"} | FEW
    corpora = [{"name": "train", "path": "train.csv"}]
    make_study(llama, methods=[anchored, anchored | {"name": "none", "vectors": "none"}], corpora=corpora, folds=3)
    run_here()
    study = da4icl.load()
    vectors = study.vectors("da4icl")
    assert list(vectors) == ["id", "label", "sub_demos", "vector"] and vectors["id"].nunique() == 12
    assert "generated" not in study.predictions
    for demo in explain("s00")["demos"]:
        (row,) = (row for row in vectors.itertuples() if (row.id, row.sub_demos) == (demo["id"], demo["sub_demos"]))
        assert row.label == demo["label"]
        np.testing.assert_allclose(row.vector, Reference(llama).vector(demo["sub_token_ids"]), atol=1e-4)
    with pytest.raises(StudyError, match="none keeps no task vectors"):
        study.vectors("none")
