"""More than two classes."""

import shutil
from collections import Counter
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import reference
import torch
from clinic import THREE, make_clinic
from helpers import prompter_for
from reference import Reference
from scipy.special import softmax
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from studies import SHORT_LORA_PROMPT, SHORT_PROMPT, configure, predictions_of, read_results, run_here

import da4icl
from da4icl.commands.explain import explain
from da4icl.config.loading import load_settings, parse_settings
from da4icl.errors import StudyError
from da4icl.fitting.calibration import fit_tempering
from da4icl.methods.ensemble import vote
from da4icl.methods.questions import read_answer
from da4icl.methods.registry import METHODS
from da4icl.methods.task import Score, Task
from da4icl.retrieval import Transcript
from da4icl.study.artifacts import read_states
from da4icl.target import NO_ANSWER, Classes, Verdict

NAMES, TEXTS = ("AD", "MCI", "HC"), {label["name"]: label["text"] for label in THREE}
SCORES = [f"score_{name}" for name in NAMES]


def plain_scores(ref, prompter, tokens, edit=None):
    """AD and MCI begin alike, so they divide their first token's probability where they part."""
    ad, mci, hc = (prompter.label_tokens[name] for name in NAMES)
    same = next(n for n in range(len(ad)) if ad[n] != mci[n])
    assert same > 0 and ad[0] != hc[0]
    first, later = (ref.run([*tokens, *fed], edit)[0] for fed in ((), ad[:same]))
    split = later[[ad[same], mci[same]]].log_softmax(0)
    return [float(first[ad[0]] + split[0]), float(first[ad[0]] + split[1]), float(first[hc[0]])]


def test_da4icl_agrees_with_a_plain_loop_from_the_texts_on(llama):
    support, queries = make_clinic(llama, 18, 2, methods=["da4icl"], temperature=0)
    found = predictions_of()
    ref, prompter = Reference(llama), prompter_for(llama, TEXTS, **SHORT_PROMPT)
    everyone = {r.id: Transcript("", r.id, r.text, r.label) for r in pd.concat([support, queries]).itertuples()}
    alone = {id_: ref.run(prompter.build([], t).tokens) for id_, t in everyone.items()}
    mu = torch.cat([alone[id_][1][:, len(prompter.head) :].norm(dim=-1) for id_ in support["id"]], 1).mean(1)
    rows = {id_: (id_, t.label, prompter.length(t.text), alone[id_][2]) for id_, t in everyone.items()}

    def demos(id_):
        return [everyone[n] for n in reference.dcr(rows[id_], [rows[n] for n in support["id"] if n != id_], NAMES)]

    for row in found.itertuples():
        shown = demos(row.id)
        vectors = [ref.vector(prompter.build(demos(demo.id), demo, as_demo=True).tokens) for demo in shown]
        prompt = prompter.build(shown, everyone[row.id])
        edit = reference.anchoring(prompt.anchors, vectors, [1, 0.2, 0.2, 1], mu)
        expected = plain_scores(ref, prompter, prompt.tokens, edit)
        assert len(shown) == 12 and [getattr(row, name) for name in SCORES] == pytest.approx(expected, abs=1e-3)
        assert (row.predicted, row.margin) == (
            NAMES[np.argmax(expected)],
            pytest.approx(np.diff(np.sort(expected))[-1], abs=1e-3),
        )


def test_labels_that_part_at_once_get_their_logits_and_the_mass_of_all(llama):
    texts = {"AD": "water", "MCI": "stool", "HC": "jar"}
    _, queries = make_clinic(
        llama, 3, 1, methods=["icl-zero"], labels=[{"name": n, "text": t} for n, t in texts.items()]
    )
    prompter, row = prompter_for(llama, texts, **SHORT_PROMPT), predictions_of().iloc[0]
    logits = Reference(llama).run(prompter.build([], Transcript("", "", queries["text"][0])).tokens)[0]
    firsts = [tokens[0] for tokens in prompter.label_tokens.values()]
    assert row[SCORES].tolist() == pytest.approx(logits[firsts].tolist(), abs=1e-4)
    assert row["label_mass"] == pytest.approx(float(logits.softmax(0)[firsts].sum()), rel=1e-3)


def test_the_default_system_text_lists_the_labels_and_a_users_positive_is_refused(llama):
    prompter = prompter_for(llama, {"a": "one", "b": "two", "c": "three"})
    assert "points to one, two or three. Begin your answer with exactly one, two or three." in prompter.decode(
        prompter.head
    )
    with pytest.raises(StudyError, match=r"prompt.system: {positive} needs two labels, and there are 3"):
        parse_settings({"labels": THREE, "prompt": {"system": "Is it {positive}?"}})


def test_ignoring_a_class_by_name_takes_it_out_with_all_its_spellings():
    labels = [*THREE[::2], {"name": "MCI", "aliases": ["MCIs"]}]
    settings = parse_settings({"labels": labels, "ignore_labels": ["mci"]})
    assert settings.label_names == ("AD", "HC") and "MCIs" in settings.corpora[0].ignore_labels
    assert len(parse_settings({"labels": labels, "ignore_labels": ["MCIs"]}).labels) == 3


def test_seeds_draw_from_the_softmax():
    values = (0.3, 0.0, -0.4)
    drawn = Counter(
        Classes("abc").answer_for_seed(Verdict(0.3, None, values), 0.5, seed, "text") for seed in range(4000)
    )
    assert [drawn[answer] / 4000 for answer in (2, 1, 0)] == pytest.approx(softmax(np.array(values) / 0.5), abs=0.025)
    assert Classes("abc").answer_for_seed(Verdict(0.3, None, values), 0, 0, "text") == 2


def test_generated_answers_and_votes():
    answers = [
        read_answer(text, "mild", "mild decline", "none") for text in ("Mild decline.", "none, or mild", "mild", "?")
    ]
    assert answers == [1, 0, 2, NO_ANSWER]
    voted = vote(
        Classes("abc"), [Score("", "", 0, 0, answer, values=(0, 0, 0)) for answer in (1, 1, 2, 1, NO_ANSWER)], 0, ""
    )
    assert (voted.values, voted.margin, voted.answer) == ((0.25, 0.75, 0), 0.5, 1)


def tempered(values, truth):
    support = [Transcript("s", str(n), "", NAMES[number]) for n, number in enumerate(truth)]
    scores = [Score("s", str(n), 0, 0, values=tuple(row)) for n, row in enumerate(values)]
    fit = fit_tempering(Task(NAMES, support, []), scores)
    return fit, list(map(fit.applied, scores))


def test_calibration_finds_the_temperature_and_decides_as_if_the_classes_were_equally_common():
    draw, shares = np.random.default_rng(0), np.array([0.7, 0.2, 0.1])
    truth = draw.choice(3, 6000, p=shares)
    evidence = 1.5 * (1.5 * np.eye(3)[truth] + draw.normal(size=(6000, 3)))  # each class's log-likelihood
    fit, scores = tempered(4 * evidence + [9, 0, -5], truth)
    said = 2 - np.array([score.answer for score in scores])
    assert fit.slope == pytest.approx(1 / 4, rel=0.05) and (said == evidence.argmax(1)).mean() > 0.97
    true_chance = softmax(evidence + np.log(shares), 1)[range(6000), said]
    assert [score.probability for score in scores] == pytest.approx(true_chance, abs=0.05)
    turned, scores = tempered(-evidence, truth)
    assert turned.slope == 0 and (2 - np.array([score.answer for score in scores]) == truth).mean() < 0.2


def test_the_linear_methods_are_scikit_learns_and_the_networks_learn(llama, encoder):
    networks = [
        {"use": "bert-cls", "encoder": str(encoder), "learning_rate": 0.003, "patience": 20},
        {"use": "lora-cls", "learning_rate": 0.02, "epochs": 14, "batch_size": 4},
    ]
    methods = ["tfidf", {"use": "probe", "layer": 1}, *networks, {"use": "blend", "of": ["tfidf", "probe"]}]
    support, queries = make_clinic(llama, 30, 12, methods=methods)
    found = dict(iter(predictions_of().groupby("method")))
    assert all((rows["predicted"] == rows["label"]).mean() > 0.8 for rows in found.values())
    states = read_states(next(Path("artifacts/embed").glob("*/states.h5")))
    block = [
        [states[corpus, id_][1] for id_ in own["id"]] for corpus, own in {"train": support, "test": queries}.items()
    ]
    words = TfidfVectorizer(ngram_range=(1, 2), token_pattern=r"\w[\w']*")
    for name, features, (rows, new) in [
        ("tfidf", words, (support["text"], queries["text"])),
        ("probe", StandardScaler(), block),
    ]:
        fitted = make_pipeline(features, LogisticRegression(class_weight="balanced", tol=1e-9, max_iter=5000))
        expected = pd.DataFrame(fitted.fit(rows, support["label"]).predict_proba(new), columns=fitted.classes_)
        assert softmax(found[name][SCORES].to_numpy(), 1) == pytest.approx(expected[list(NAMES)].to_numpy(), abs=2e-3)


@pytest.mark.figures
def test_no_method_sees_a_querys_label_and_each_can_be_explained_and_predict(llama, encoder):
    bert = {"encoder": str(encoder), "epochs": 1}
    options = {
        "bert-cls": bert,
        "bert-pool": bert,
        "spz": bert,
        "lora-cls": {"epochs": 1},
        "lora-gen": {"epochs": 1} | SHORT_LORA_PROMPT,
        "icl-ensemble": {"members": 2},
        "tv-add": {"layer": "auto", "pairs": 1},
        "imported": {"path": "other.csv"},
        "blend": {"of": ["probe", "icl-dcr"], "calibrate": True},
    }
    methods = [{"use": use} | options.get(use, {}) for use in METHODS if use != "exported"]
    methods += [{"name": "written", "use": "icl-zero", "decode": "generate"}]
    methods += [{"name": "tuned", "use": "da4icl", "gamma": "auto", "gamma_candidates": [2], "vectors": "none"}]
    _, queries = make_clinic(llama, 21, 3, methods=methods, temperature=0)
    queries[["id"]].assign(score_AD=1, score_MCI=[0, 2, 0], score_HC=[0, 0, 3]).to_csv("other.csv", index=False)
    before = predictions_of()
    assert before["method"].nunique() == len(methods) and before[SCORES].notna().all(axis=None)
    assert before.query("method == 'imported'")["predicted"].tolist() == list(NAMES)
    for folder in Path("artifacts").glob("*/"):
        if folder.name != "memo":  # which is keyed by what a network is given
            shutil.rmtree(folder)
    queries.assign(label=np.roll(queries["label"], 1)).to_csv("test.csv", index=False)
    run_here()
    after = pd.read_parquet("results/predictions.parquet").drop(columns="note")  # which marks spz
    assert (before["label"] != after["label"]).all() and before.drop(columns="label").equals(
        after.drop(columns="label")
    )

    for name in ("da4icl", "blend", "lora-gen", "tuned"):
        row, told = after[after["method"] == name].iloc[0], explain("q00", name=name)
        new = da4icl.predict(texts={"x": queries["text"][0]}, method=name).iloc[0]
        assert (told["label"], told["predicted"]) == ("HC", row["predicted"])
        assert new["predicted"] == row["predicted"] or new["warning"].startswith("No answer")
        assert list(told["scores"].values()) == row[SCORES].tolist() == pytest.approx(new[SCORES].tolist(), abs=1e-3)
    assert set(read_results("metrics")["metric"]) == {"accuracy", "balanced_accuracy", "macro_f1", "auroc"}


def test_with_folds_fixed_held_out_labels_change_nothing_in_their_fold(llama):
    methods = [{"use": "blend", "of": ["tfidf", "covariates"], "calibrate": True}]
    support, _ = make_clinic(llama, 36, 0, methods=methods, covariates=["age", "education", "site"])
    before = predictions_of()
    before[["id", "fold"]].to_csv("folds.csv", index=False)
    configure(fold_file="folds.csv")
    held = (before["fold"] == 0).to_numpy()
    support.loc[held, "label"] = support["label"][held].map({"AD": "MCI", "MCI": "HC", "HC": "AD"})
    support.to_csv("train.csv", index=False)
    after = predictions_of()
    assert before[held][SCORES].equals(after[held][SCORES]) and not before[~held][SCORES].equals(after[~held][SCORES])


@pytest.mark.parametrize(
    ("blocks", "expected"),
    [
        ("first 1", [2, 0, 0, 0]),
        ("last 3", [0, 2, 3, 3]),
        ("1-2", [0, 2, 3, 0]),
        ([0, "last 1"], [2, 0, 0, 3]),
        (2, [0, 0, 3, 0]),
    ],
)
def test_blocks_stand_for_a_list_with_zeros(llama, blocks, expected):
    methods = [
        {"name": "short", "use": "da4icl", "blocks": blocks},
        {"name": "long", "use": "da4icl", "gamma": expected},
    ]
    make_clinic(llama, 15, 1, methods=methods, gamma=[2, 3], vectors="none")
    short, long = predictions_of()[SCORES].to_numpy().tolist()
    assert short == long and load_settings().methods[0].gamma_by_layer(4) == tuple(expected)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"blocks": "2-9"}, "blocks is 2-9, and the model has 0-3"),
        ({"blocks": "last 5"}, "the model has 0-3"),
        ({"blocks": "3-1"}, "runs backwards"),
        ({"blocks": "middle"}, "should be all, or layers such as"),
        ({"blocks": "0-1", "gamma": [0, 1]}, "gamma is 0 in all of blocks 0-1"),
    ],
)
def test_blocks_that_make_no_sense(llama, settings, message):
    make_clinic(llama, 15, 1, methods=["da4icl"], **settings)
    with pytest.raises(StudyError, match=message):
        run_here()
