"""`explain --influence`, against leaving each thing out by brute force."""

import pytest
import reference
import torch
from clinic import make_clinic, people, run_without_pages
from helpers import prompter_for
from reference import Reference
from studies import SHORT_PROMPT, counting_tokens, make_study, read_results

import da4icl
from da4icl.commands.explain import SENTENCE, explain
from da4icl.commands.explain_output import explanation_lines
from da4icl.errors import StudyError
from da4icl.retrieval import Transcript

SENTENCES = ["the boy is falling.", "uh... the water is spilling over!", "she is drying dishes"]


def without(number):
    return " ".join(text for n, text in enumerate(SENTENCES) if n != number)


@pytest.mark.parametrize(
    "sentences",
    [
        ["ele tinha um cavalo . ", "e essa é ela ."],
        ["it is 3.5 ... or so. ", 'he said "no!" ', "then"],
        ["他在拿饼干。", "水满了"],
    ],
)
def test_sentences_end_at_their_marks(sentences):
    assert SENTENCE.findall("".join(sentences)) == sentences


def test_influence_is_the_change_in_a_plain_loops_lead_and_costs_less(llama):
    make_study(llama, methods=["da4icl"], temperature=5, seeds=6)
    support = people("support", 12, ("AD", "HC")).set_index("id")
    support.to_csv("train.csv")
    people("queries", 1).assign(text=without(None)).to_csv("test.csv", index=False)
    run_without_pages()
    assert [explain("q00", seed=seed)["predicted"] for seed in range(6)] == read_results("predictions")[
        "predicted"
    ].tolist()
    with counting_tokens() as tokens:
        told = explain("q00", with_influence=True)
    ref, prompter, sizes = Reference(llama), prompter_for(llama, **SHORT_PROMPT), []
    vectors = {demo["id"]: ref.vector(demo["sub_token_ids"]) for demo in told["demos"]}

    def lead(ids, text):
        demos = [Transcript("", id_, support["text"][id_], support["label"][id_]) for id_ in ids]
        prompt = prompter.build(demos, Transcript("", "", text))
        edit = reference.anchoring(
            prompt.anchors, [vectors[id_] for id_ in ids], told["gamma"], torch.tensor(told["mu"])
        )
        sizes.append(len(prompt.tokens))
        return ref.margin([*prompt.tokens, *prompter.shared], prompter.deciding, edit) * (
            1 if told["predicted"] == "AD" else -1
        )

    whole = lead(vectors, without(None))
    expected = {left: lead([id_ for id_ in vectors if id_ != left], without(None)) - whole for left in vectors}
    assert {each["id"]: each["influence"] for each in told["demo_influence"]} == pytest.approx(expected, abs=1e-3)
    expected = {text: lead(vectors, without(n)) - whole for n, text in enumerate(SENTENCES)}
    assert {each["sentence"]: each["influence"] for each in told["sentence_influence"]} == pytest.approx(
        expected, abs=1e-3
    )
    assert sum(tokens) < 0.65 * sum(sizes)
    assert f"True label AD, predicted {told['predicted']}" in "\n".join(explanation_lines(told))


@pytest.mark.parametrize("target", ["label", "mmse"])
def test_a_blends_influence_is_what_predict_gives_without_the_sentence(llama, target):
    parts = ["probe", "tfidf", *[{"use": "icl-random", "pairs": 1}] * (target == "label")]
    methods = [
        {"name": "recipe", "use": "blend", "of": parts, "calibrate": True},
        {"use": "imported", "path": "other.csv"},
    ]
    _, queries = make_clinic(llama, 24, 1, methods=methods, target=target, seeds=2)
    queries.assign(text=without(None)).to_csv("test.csv", index=False)
    queries[["id"]].assign(predicted=queries[target]).to_csv("other.csv", index=False)
    run_without_pages()
    told = explain("q00", name="recipe", seed=1, with_influence=True)
    assert "she is drying dishes" in "\n".join(explanation_lines(told)) and len(told["demo_influence"]) == 3 * (
        target == "label"
    )
    if target == "mmse":  # a changed text would draw other demos
        table = da4icl.predict(texts={str(n): without(n) for n in (None, 0, 1, 2)})
        whole, *rest = table["predicted"].fillna(table["margin"])  # which has an estimate that is withheld
        assert [each["influence"] for each in told["sentence_influence"]] == pytest.approx(
            [e - whole for e in rest], abs=1e-3
        )
    with pytest.raises(StudyError, match="nothing can be left out"):
        explain("q00", name="imported", with_influence=True)
