"""The files that get passed on hold no id, no path and no single person's values. All are planted, and searched for."""

import base64
import re
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import sounds
import tiny
from helpers import sentence
from matplotlib.text import Text
from studies import SHORT_PROMPT, configure, read_results, run_here

PLANTED = "zq"  # begins every id, and every name of a file or a folder
SPOKEN = "xylophone"
OWN_CODE = """
from da4icl.methods import Method


def firsts(query, support, pairs, seed):
    return [transcript.id for transcript in support[:2]]


class Counter(Method):
    lexicon: str = ""

    def values(self, task, prepared):
        return [len(query.text) % 7 - 3 for query in task.queries]

    def description(self, target):
        return f"a count of the words in {self.lexicon}"
"""


@pytest.fixture(autouse=True)
def figures_as_text(blank_figures, monkeypatch):
    """A figure is saved as all its texts, and the places of all its dots and lines."""

    def save(figure, target, **options):
        points = [dots.get_offsets() for axes in figure.axes for dots in axes.collections]
        points += [line.get_xydata() for axes in figure.axes for line in axes.lines]
        texts = [text.get_text().replace("\n", "") for text in figure.findobj(Text)]
        contents = " ".join([*texts, *(f"{value:g}" for each in points for value in np.asarray(each).flat)]).encode()
        target.write_bytes(contents) if isinstance(target, Path) else target.write(contents)

    monkeypatch.setattr("matplotlib.figure.Figure.savefig", save)


def cohort(name, sizes):
    """Everyone has an age, an education and an MMSE of their own, which no other figure is likely to equal."""
    labels = [label for label, size in sizes.items() for _ in range(size)]
    ids = [f"{PLANTED}{name}{chr(97 + number)}" for number in range(len(labels))]
    draw = np.random.default_rng(len(ids))
    table = pd.DataFrame({"id": ids, "label": labels, "text": [sentence(id_, 12, 18) for id_ in ids]})
    table.loc[0, "text"] += f" {SPOKEN}"
    for column, lowest in {"age": 101, "education": 12, "mmse": 20}.items():
        table[column] = (lowest + 0.3 * draw.permutation(len(ids)) + 0.013).round(3)
    return table.assign(sex=draw.choice(["M", "F"], len(ids)))


def as_folders(table, root):
    """Writes a folder for each class, with a file that cannot be read, and a table of covariates."""
    for row in table.itertuples():
        Path(root, row.label).mkdir(parents=True, exist_ok=True)
        Path(root, row.label, f"{row.id}.txt").write_text(row.text)
    Path(root, "AD", f"{PLANTED}empty.txt").write_text("")
    table.drop(columns="text").to_csv(f"{root}.csv", index=False)
    return {"path": root, "label_file": f"{root}.csv", "skip_unreadable": True}


def contents(path):
    """A file's name and text, with any figures inside it decoded."""
    text = path.read_text(errors="ignore")  # all.zip is not compressed
    return path.name + re.sub(r'base64,([^"]*)', lambda match: " " + base64.b64decode(match[1]).decode(), text)


def shared_files_with(*words):
    paths = [Path("results", name) for name in ("report.html", "summary.txt", "methods.txt")]
    paths += [*Path("results/tables").iterdir(), *Path("results/figures").iterdir()]
    pattern = re.compile("|".join(map(re.escape, words)), re.IGNORECASE)
    return {path.name: found for path in paths if (found := pattern.findall(contents(path)))}


def values_of(*tables):
    return [f"{value:g}" for value in pd.concat(tables)[["age", "education", "mmse"]].to_numpy().flat]


def test_a_cohort_in_folders_with_a_class_of_one():
    people = cohort("a", {"AD": 9, "HC": 9, "MCI": 1})
    away = cohort("b", {"AD": 1, "HC": 6, "MCI": 1})
    away.loc[0, "age"] = 109.413  # the only one with AD there, and older than all others
    people.loc[18, "age"] = 108.713
    corpora = [{"name": "home", **as_folders(people, "zqhome")}, {"name": "away", **as_folders(away, "zqaway")}]
    labels = [{"name": name} for name in ("AD", "MCI", "HC")]
    configure(corpora=corpora, support="home", labels=labels, methods=["tfidf"], report={"transcripts": True})
    run_here()
    assert shared_files_with(PLANTED, SPOKEN, str(Path.cwd()), "109.4", "108.7", *values_of(people, away)) == {}
    assert f"{people['age'][:9].mean():.1f}" in Path("results/tables/participants_home.csv").read_text()

    page = Path("results/people.html").read_text()
    wrong = pd.read_csv("results/errors.csv").merge(away, on="id")
    expected = ["Confidential", SPOKEN, "zqhome/AD/zqempty.txt", "109.4", *wrong["id"], *values_of(wrong)]
    assert len(wrong) and [word for word in expected if word not in page] == []

    run_here(report={"transcripts": True, "details": False})
    assert not Path("results/people.html").exists()
    assert shared_files_with(PLANTED, SPOKEN, "people.html", *values_of(people, away)) == {}


def test_a_number_in_cross_validation_with_imported_estimates():
    people = cohort("a", {"AD": 12, "HC": 12})
    people.to_csv("zqpeople.csv", index=False)
    people[["id"]].assign(fold=np.arange(24) % 2).to_csv("zqfolds.csv", index=False)
    for shift, name in enumerate(["zqone.csv", "zqtwo.csv"]):
        people[["id"]].assign(predicted=people["mmse"].round() + shift).to_csv(name, index=False)
    configure(
        corpora=[{"name": "home", "path": "zqpeople.csv"}],
        target="mmse",
        folds=2,
        fold_file="zqfolds.csv",
        methods=[{"use": "imported", "sweep": {"path": ["zqone.csv", "zqtwo.csv"]}}],
    )
    run_here()
    assert shared_files_with(PLANTED, *values_of(people)) == {}
    thirds = [f"age: mean {ages.mean():.1f}" for ages in np.split(np.sort(people["age"]), 3)]
    assert read_results("tables/subgroups_home")["Subgroup"].str.startswith(tuple(thirds)).sum() == 3
    assert Path("results/figures/estimates.png").exists()
    page = contents(Path("results/people.html"))
    assert all(word in page for word in ["zqfolds.csv", "zqtwo.csv", *map("{:g}".format, people["mmse"])])


def test_local_models_and_a_users_own_code(llama, encoder):
    for name, folder in {"zqfirst": llama, "zqmodels/zqsecond": llama, "zqencoder": encoder}.items():
        shutil.copytree(folder, name)
    Path("zqcode.py").write_text(OWN_CODE)
    Path("zqwords.txt").write_text("jar")
    corpora = {"train": cohort("a", {"AD": 6, "HC": 6}), "test": cohort("b", {"AD": 2, "HC": 2})}
    for name, table in corpora.items():
        table.to_csv(f"zq{name}.csv", index=False)
    methods = [
        {"use": "zqcode.py:Counter", "lexicon": "zqwords.txt"},
        {"use": "icl-random", "sweep": {"retrieval": ["zqcode.py:firsts"]}},
        {"use": "icl-zero", "sweep": {"model": ["zqfirst", str(Path("zqmodels/zqsecond").absolute())]}},
        {"use": "bert-cls", "encoder": "zqencoder", "epochs": 1},
        {"use": "blend", "of": ["zqcode.py:Counter", "tfidf"]},
    ]
    configure(
        corpora=[{"name": name, "path": f"zq{name}.csv"} for name in corpora],
        model={"name": "zqfirst", "device": "cpu", "threads": 1},
        methods=methods,
        prompt=SHORT_PROMPT,
        seeds=1,
        max_transcript_tokens=12,
    )
    run_here()
    assert shared_files_with(PLANTED, str(Path.cwd()), *values_of(*corpora.values())) == {}
    assert list(pd.read_csv("results/tables/overview_test.csv")["Method"][:4]) == [
        "Counter",
        "icl-random[retrieval=firsts]",
        "icl-zero[model=local model 1]",
        "icl-zero[model=local model 2]",
    ]
    assert "zqcode.py:Counter" in set(pd.read_csv("results/metrics.csv")["method"])
    assert re.search(r"local model 2</td><td[^>]*>[^<]*zqmodels/zqsecond", Path("results/people.html").read_text())


def test_recordings_of_one_speaker_with_a_local_recogniser(tones, recogniser):
    shutil.copytree(recogniser, "zqwhisper")
    for number in range(8):
        words = " ".join(np.random.default_rng(number).choice(tiny.WORDS, 9))
        sounds.write(f"zqaudio/{['ad', 'cn'][number % 2]}/zq{number}.wav", sounds.said(words))
    configure(corpora=[{"name": "home", "path": "zqaudio"}], folds=2, methods=["tfidf"], model={"device": "cpu"})
    run_here(audio={"model": "zqwhisper"}, one_speaker=True, seeds=1)
    assert shared_files_with(PLANTED) == {}
    methods = Path("results/methods.txt").read_text()
    assert "by local model 1" in methods and "assuming that every word transcribed was the participant's" in methods
