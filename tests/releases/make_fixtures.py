"""Makes COMMIT.tar.xz: what one release stored, and what it answered. Usage: python make_fixtures.py COMMIT

It runs that release, with its own test helpers, from the git history. The tests need only the archives.
"""

import io
import json
import os
import pickle
import shutil
import subprocess
import sys
import tarfile
import tempfile
from contextlib import chdir
from dataclasses import replace
from importlib import import_module
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import patch

HERE = Path(__file__).absolute().parent
FIRST, SECOND, THIRD = "4169d6a", "1feaae0", "8dc38a0"
METHODS = [
    {"use": "da4icl", "order": "far_first"},
    {"name": "auto", "use": "da4icl", "gamma": "auto", "gamma_candidates": [3], "calibrate": True},
    {"use": "icl-random", "decode": "generate", "pairs": 1},
    {"use": "tv-add", "pairs": 1},
    {"use": "delta-knn", "pairs": 1},
    {"name": "recipe", "use": "blend", "of": ["probe", "tfidf"], "calibrate": True},
    {"name": "blend", "use": "blend", "of": ["probe", "tfidf"]},  # which the first two releases did not calibrate
    {"use": "lora-cls", "epochs": 1, "batch_size": 8, "rank": 1, "calibrate": True},
    {"use": "bert-cls", "encoder": "encoder", "epochs": 1, "seeds": 2},
]
OWN_METHODS = [
    {"name": "nearest", "use": "own_method.py:Nearest", "calibrate": True},
    {"name": "turned", "use": "da4icl", "anchoring": "own_edit.py:turn", "retrieval": "own_retrieval.py:shared_words"},
]
# The second release did not take these characters for words, and its export must go on reading them that way.
CHINESE = ["男孩在拿饼干，妈妈在洗碗", "水流出来了，凳子要倒了", "男孩在拿饼干，女孩在笑", "水流出来了，窗户开着"]


def relative_paths():
    """Within this the release records a model's folder and a user's file as they were given, and not in full."""
    return patch.object(Path, "absolute", lambda path: path)


def keep(*names):
    """Puts files into the archive as they are now."""
    for name in names:
        (shutil.copytree if Path(name).is_dir() else shutil.copy2)(name, Path("../kept", name))


def store_study(commit, release):
    import studies
    import tiny
    import transformers
    from helpers import transcripts

    tiny.save_model("model", hidden_size=8, intermediate_size=8, head_dim=4, tie_word_embeddings=True)
    shape = transformers.BertConfig.from_pretrained(tiny.save_encoder("encoder"))
    shape.update({"hidden_size": 4, "intermediate_size": 4, "max_position_embeddings": 64})
    transformers.BertModel(shape).save_pretrained("encoder")
    studies.make_study("model", 28, methods=METHODS, seeds=1, folds=2, shards=2)
    studies.write_corpus("new.csv", transcripts("fresh", 2))
    if commit == THIRD:
        studies.configure(methods=METHODS + OWN_METHODS, redraw_folds=True)
        for file in release.glob("examples/own_*.py"):
            shutil.copy(file, ".")
    if commit != FIRST:  # for the history
        studies.run_here(methods=["tfidf"], gamma=0.5)
    studies.run_here()
    keep(*Path().iterdir())
    return list(studies.read_results("predictions")["method"].unique())


def study_answers(commit, names):
    from typer.testing import CliRunner

    import da4icl
    from da4icl.cli import app

    explain = import_module("da4icl.study.explain" if commit == FIRST else "da4icl.commands.explain").explain
    answers = {
        "explain": {f"{id_} {name}": explain(id_, name=name) for name in names for id_ in ("q01", "s02")},
        "predict": {name: da4icl.predict("new.csv", method=name).to_csv(index=False) for name in names},
    }
    if commit != FIRST:
        answers["demos"] = da4icl.load().demos.to_csv(index=False)
        answers["runs"] = CliRunner().invoke(app, ["runs"]).stdout
        answers["compare"] = json.loads(CliRunner().invoke(app, ["compare", "--json"]).stdout)
    return answers


def store_exports():
    import studies
    from helpers import transcripts

    import da4icl
    from da4icl.commands.export import export

    def in_chinese(items):
        return [replace(item, text=f"{item.text} {CHINESE[number % 4]}") for number, item in enumerate(items)]

    with relative_paths():
        export(Path("exported"), name="recipe")
    Path("chinese").mkdir()
    with chdir("chinese"):
        studies.make_study("../model", methods=["tfidf"])
        studies.write_corpus("train.csv", in_chinese(transcripts("support", 12)))
        studies.write_corpus("../chinese.csv", in_chinese(transcripts("fresh", 4)))
        studies.run_here()
        export(Path("../exported-chinese"))
    keep("exported", "exported-chinese", "chinese.csv")
    texts = {"exported": "new.csv", "exported-chinese": "chinese.csv"}
    return {folder: da4icl.predict(file, export=folder).to_csv(index=False) for folder, file in texts.items()}


def store_estimators(commit):
    import joblib
    import pandas as pd
    from sklearn.model_selection import GridSearchCV
    from sklearn.pipeline import make_pipeline

    from da4icl import Classifier, Regressor

    def scratch(prefix):
        return SimpleNamespace(name=os.path.relpath(tempfile.mkdtemp(dir=".")))

    train = pd.read_csv("train.csv")
    new = [*pd.read_csv("new.csv")["text"], *pd.read_csv("chinese.csv")["text"]]
    entries = METHODS + OWN_METHODS if commit == THIRD else METHODS
    estimators = {f"{entry.get('name', entry['use'])}.pickle": Classifier(entry, "config.yaml") for entry in entries}
    estimators["search.joblib"] = GridSearchCV(make_pipeline(Classifier()), {"classifier__method": ["tfidf"]}, cv=2)
    if commit == THIRD:
        sys.path.append(".")
        estimators["readout.pickle"] = Classifier({"use": "da4icl", "readout": "states"}, "config.yaml")
        estimators["class.pickle"] = Classifier(import_module("own_method").Nearest, "config.yaml")
        sys.modules["own_method"].__file__ = "own_method.py"
    answers = {}
    with relative_paths(), patch("da4icl.estimators.base.TemporaryDirectory", scratch):
        for estimator in estimators.values():
            estimator.fit(train["text"], train["label"])
        estimators["number.pickle"] = Regressor("tfidf").fit(train["text"], train["text"].str.len())
        chinese = pd.read_csv("chinese/train.csv")
        estimators["chinese.pickle"] = Classifier("tfidf").fit(chinese["text"], chinese["label"])
        for name, estimator in estimators.items():
            if name.endswith(".joblib"):
                joblib.dump(estimator, name, compress=3)
            else:
                Path(name).write_bytes(pickle.dumps(estimator))
            steps = [step for step in ("predict", "predict_proba", "decision_function") if hasattr(estimator, step)]
            answers[name] = {step: getattr(estimator, step)(new).tolist() for step in steps}
    keep(*estimators)
    return answers


def store_recordings():
    """A study of tones with one corrected transcript. The tests write the same tones again."""
    import sounds
    import studies
    from helpers import sentence

    texts = {f"c/{['ad', 'cn'][number % 2]}/p{number}.wav": sentence(number, 9)[:-1] for number in range(8)}
    Path("recorded").mkdir()
    reader = patch("da4icl.transcription.whisper.Whisper", sounds.ToneReader)
    with chdir("recorded"), reader, patch("da4icl.transcription.voice.speech", sounds.loud_spans):
        for file, text in texts.items():
            sounds.write(file, sounds.said(text))
        sounds.save_card(Path("whisper"))
        Path("whisper/pytorch_model.bin").write_bytes(b"stands for the weights")
        studies.configure(corpora=[{"name": "c", "path": "c"}], folds=2, seeds=1, methods=["tfidf"])
        studies.configure(audio={"model": "whisper"}, model={"device": "cpu"})
        studies.run_here()
        Path("transcribed/c/p0.txt").write_text("the boy is on the stool\n")
        studies.run_here()
        shutil.rmtree("c")
    keep("recorded")
    return texts


def blank_figure(figure, target, **options):
    target.write(b"<svg/>") if hasattr(target, "write") else Path(target).write_bytes(b"blank")


def store(commit, release):
    """Runs with the release on the path, in an empty folder beside `kept`."""
    patch("matplotlib.figure.Figure.savefig", blank_figure).start()
    names = store_study(commit, release)
    answers = study_answers(commit, names)
    if commit != FIRST:
        answers |= {"exports": store_exports(), "estimators": store_estimators(commit)}
        answers["recordings"] = store_recordings()
    Path("../kept/answers.json").write_text(json.dumps(answers))


def make_archive(commit, scratch):
    release, work, kept = folders = [scratch / name for name in ("release", "work", "kept")]
    for folder in folders:
        folder.mkdir()
    source = subprocess.check_output(["git", "archive", commit], cwd=HERE.parents[1])
    with tarfile.open(fileobj=io.BytesIO(source)) as archive:
        archive.extractall(release, filter="data")
    env = os.environ | {"PYTHONPATH": f"{release}/src:{release}/tests", "OMP_NUM_THREADS": "1"}
    subprocess.run([sys.executable, HERE / "make_fixtures.py", commit, release], cwd=work, env=env, check=True)
    files = [path for path in kept.rglob("*") if path.is_file() and "__pycache__" not in path.parts]
    with tarfile.open(HERE / f"{commit}.tar.xz", "w:xz", preset=9) as archive:
        for file in sorted(files, key=lambda path: (path.name, path)):  # like files together pack better
            data = file.read_bytes()
            assert scratch.name.encode() not in data and sys.prefix.encode() not in data, f"{file} has a full path"
            entry = tarfile.TarInfo(file.relative_to(kept).as_posix())
            entry.size = len(data)
            entry.mtime = int(file.stat().st_mtime)
            archive.addfile(entry, io.BytesIO(data))


if __name__ == "__main__":
    if len(sys.argv) > 2:
        store(sys.argv[1], Path(sys.argv[2]))
    else:
        with tempfile.TemporaryDirectory() as folder:
            make_archive(sys.argv[1], Path(folder))
