"""A user's code cannot carry labels from fold to fold, and what it imports or reads is part of its key."""

import json
import pickle
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from clinic import run_without_pages
from helpers import transcripts
from layouts import write
from studies import SHORT_PROMPT, command, invoke, make_cohort, make_study, read_results

import da4icl
from da4icl import Classifier, Regressor, StudyError
from da4icl.engine.passes import Change

X, Y = zip(*((t.text, t.label) for t in transcripts("support", 12)), strict=True)
HEAD = "from da4icl.methods import Method, OnModel\nfrom pathlib import Path\n\n"
SUM = """\
import helper
TOP = int(Path("top.txt").read_text())

class Mine(Method):
    estimates_numbers = True

    def fit(self, task, folder):
        (folder / "kept").write_text(Path("in_fit.txt").read_text())
        with open("calls.log", "a") as log:
            log.write("fit")

    def values(self, task, prepared):
        from lib.late import LATE
        found = sum(int(file.read_text()) for file in Path("numbers").glob("*.txt"))
        kept = int(prepared.fitted("kept").read_text())
        return [helper.SIZE + LATE + TOP + kept + found for query in task.queries]
"""
SUMMED = {
    "code/helper.py": "SIZE = {}",
    "lib/late.py": "LATE = {}",
    "top.txt": "{}",
    "in_fit.txt": "{}",
    "numbers/a.txt": "{}",
}


def write_sum():
    write("code/mine.py", HEAD + SUM)
    for name, text in SUMMED.items():
        write(name, text.format(1))


def margins():
    run_without_pages()
    return set(read_results("predictions").query("method == 'mine'")["margin"])


def test_an_edit_to_a_helper_or_a_data_file_gives_new_margins_in_every_command():
    write_sum()
    make_study("no model is needed", methods=[{"name": "mine", "use": "code/mine.py:Mine"}], seeds=1)
    assert invoke("check").exit_code == 0
    assert margins() == {5} and run_without_pages() == ([], 0)
    assert da4icl.predict(texts={"x": "the boy"})["margin"][0] == 5
    assert json.loads(invoke("explain", "q00", "--json").stdout)["margin"] == 5
    for total, (name, text) in enumerate([*SUMMED.items(), ("numbers/b.txt", "1")], 6):
        write(name, text.format(2))
        with pytest.raises(StudyError, match=rf"mine\.py changed .*{name.removesuffix('/b.txt')}.*Run the study again"):
            da4icl.predict(texts={"x": "the boy"})
        assert margins() == {total}
    assert da4icl.predict(texts={"x": "the boy"})["margin"][0] == 11


def test_the_commands_find_helpers_and_no_file_of_the_study_hides_a_module():
    write_sum()
    for name in ("statistics", "yaml", "scipy", "pydantic", "argparse"):
        write(f"{name}.py", "raise SystemExit('hidden')")
    write("code/helper.py", "import statistics, yaml\nSIZE = statistics.mean([1, 3])")
    make_study("no model is needed", methods=[{"name": "mine", "use": "code/mine.py:Mine"}], seeds=1)
    command("da4icl", "run")
    assert set(read_results("predictions").query("method == 'mine'")["margin"]) == {6}
    write("Snakefile", "import da4icl\ninclude: da4icl.SNAKEFILE\n")
    assert "Nothing to be done" in command("snakemake", "all", "-n", "--rerun-triggers", "mtime").stdout
    write("numbers/a.txt", "2")
    assert "rule score" in command("snakemake", "all", "-n", "--rerun-triggers", "mtime").stdout


def test_two_files_each_have_their_own_helper_of_one_name():
    source = "class Mine(Method):\n    estimates_numbers = True\n    def values(self, task, prepared):\n"
    for size in (1, 2):
        write(
            f"{size}/mine.py", HEAD + source + "        import helper\n        return [helper.SIZE] * len(task.queries)"
        )
        write(f"{size}/helper.py", f"SIZE = {size}")
    fitted = [Regressor(f"{size}/mine.py:Mine").fit(X, np.arange(12)) for size in (1, 2)]
    assert [estimator.predict(["a"])[0] for estimator in fitted] == [1, 2] and "helper" not in sys.modules


def test_a_fitted_estimator_refuses_an_edited_helper_and_a_new_fit_takes_it():
    write_sum()
    stored = pickle.dumps(Regressor("code/mine.py:Mine").fit(X, np.arange(12)))
    assert pickle.loads(stored).predict(["a"])[0] == 5
    write("code/helper.py", "SIZE = 2")
    with pytest.raises(StudyError, match=r"helper\.py changed after .* fit the estimator again"):
        pickle.loads(stored).predict(["a"])
    assert Regressor("code/mine.py:Mine").fit(X, np.arange(12)).predict(["a"])[0] == 6


def test_the_cache_tells_an_edit_by_its_helper_and_its_data(llama):
    config = {"model": {"name": str(llama), "device": "cpu"}, "prompt": SHORT_PROMPT}
    write(
        "mine.py",
        "from helper import SIZE\ndef edit(h, v, mu, gamma):\n    with open('size.txt') as file:\n"
        "        return h + SIZE * float(file.read()) * gamma * mu * v / v.norm(dim=-1, keepdim=True)\n",
    )

    def margin(anchoring, gamma=1):
        estimator = Classifier({"use": "da4icl", "anchoring": anchoring, "gamma": gamma}, config, cache="cache")
        return estimator.fit(X, Y).decision_function(["the boy"])[0]

    for in_helper, in_data in [(1, 1), (2, 1), (2, 3)]:
        write("helper.py", f"SIZE = {in_helper}")
        write("size.txt", str(in_data))
        assert margin("mine.py:edit") == pytest.approx(margin("add", in_helper * in_data), abs=1e-5)
    assert Path("cache/.gitignore").read_text().splitlines()[-1] == "*"


def test_an_edit_has_the_key_that_stored_caches_hold():
    Path("mine.py").write_text(
        'from helper import S\ndef edit(h,v,mu,gamma):\n    return h+S*float(open("s.txt").read())\n'
    )
    Path("helper.py").write_text("S=1\n")
    Path("s.txt").write_text("2\n")
    assert Change("mine.py:edit", (1.0,), np.ones((1, 8), np.float32)).key.hex().startswith("677a82094a")


def test_a_retrieval_follows_a_file_that_compiled_code_reads(llama):
    import pyarrow as pa
    import pyarrow.parquet as pq

    write(
        "mine.py",
        "import pyarrow.parquet as pq\ndef pick(query, support, pairs, seed):\n"
        "    return pq.read_table('ids.parquet')['id'].to_pylist()\n",
    )
    make_study(
        llama, methods=[{"name": "mine", "use": "icl-random", "retrieval": "mine.py:pick"}], seeds=1, n_queries=2
    )
    for ids in (["s08", "s09"], ["s10", "s11"]):
        pq.write_table(pa.table({"id": ids}), "ids.parquet")
        run_without_pages()
        assert [demo["id"] for demo in json.loads(invoke("explain", "q00", "--json").stdout)["demos"]] == ids


REMEMBERS = """\
KEPT = {{}}

class Mine(Method):
    _kept: dict = {{}}

    def values(self, task, prepared):
        labels = {}.setdefault("labels", {{t.id: t.label for t in task.support}})
        answers = [len(labels) / 100 + (query.id in labels) for query in task.queries]
        task.support.clear()
        return answers
"""


@pytest.mark.parametrize("place", ["self._kept", "KEPT", "helper.KEPT"])
def test_what_a_method_keeps_reaches_no_other_fold(place):
    write("helper.py", "KEPT = {}")
    write("mine.py", HEAD + "import helper\n" + REMEMBERS.format(place))
    make_cohort("no model is needed", methods=[{"name": "mine", "use": "mine.py:Mine", "calibrate": True}])
    assert margins() == {0.16}  # 16 support transcripts in each of three folds, and no query among them


IN_A_FILE = """\
class Mine(Method):
    def fit(self, task, folder):
        Path("model.txt").write_text(task.support[0].id[1:])

    def values(self, task, prepared):
        return [int(Path("model.txt").read_text())] * len(task.queries)
"""
CACHED_IN_A_FILE = """\
class Mine(Method):
    def values(self, task, prepared):
        cached = Path("fits", f"{len(task.support)}.txt")
        if not cached.exists():
            cached.parent.mkdir(exist_ok=True)
            cached.write_text(task.support[0].id[1:])
        return [int(cached.read_text())] * len(task.queries)
"""
IN_A_GLOBAL = """\
SIZES = [0]

class Mine(Method):
    def fit(self, task, folder):
        SIZES.append(len(task.support))

    def values(self, task, prepared):
        return [SIZES[-1]] * len(task.queries)
"""
ON_SELF = """\
class Mine(Method):
    _size: int = 0

    def fit(self, task, folder):
        self._size = len(task.support)

    def values(self, task, prepared):
        return [self._size] * len(task.queries)
"""
IN_PLACE = """\
class Mine(OnModel):
    uses_embeddings = True

    def values(self, task, prepared):
        total = task.support[0].embedding
        total += task.support[1].embedding
"""


@pytest.mark.parametrize(
    ("source", "message"),
    [
        (CACHED_IN_A_FILE, "would leak labels between folds"),
        (IN_A_GLOBAL, "would leak labels between folds"),
        (IN_A_FILE, "would leak labels between folds"),
        (ON_SELF, "Save it in a file in `folder`"),
        (IN_PLACE, "Change a copy"),
    ],
)
def test_other_state_that_would_outlast_a_call_is_refused_before_a_run(llama, source, message):
    write("mine.py", HEAD + source)
    make_study(llama, methods=["mine.py:Mine"])
    shown = invoke("check")
    assert shown.exit_code == 1 and message in shown.stdout and not Path("artifacts").exists()
    assert not Path("fits").exists() and not Path("model.txt").exists()


HONEST = """\
import enum, time, torch
import pandas as pd

START = time.time()

class Unit(enum.Enum):
    ONE = "one"
    TEN = "ten"

class Mine(OnModel):
    uses_embeddings = True
    unit: Unit = Unit.TEN

    def values(self, task, prepared):
        dump = Path("dump")
        dump.mkdir(exist_ok=True)
        (dump / f"{len(list(dump.iterdir()))}.txt").write_text(str(START))
        seen = float(max(t.embedding.max() for t in task.support))
        total = torch.as_tensor(task.support[0].embedding)
        total += 1e6
        try:
            from optional import EXTRA
        except ImportError:
            EXTRA = 0
        weight = pd.read_parquet(Path(__file__).parent / "data" / "w.parquet")["w"][0]
        return [(seen > 1e5) + (10 if self.unit is Unit.TEN else 1) * weight + EXTRA] * len(task.queries)
"""


@pytest.mark.filterwarnings("ignore:The given NumPy array is not writable")
def test_an_honest_method_with_its_own_types_outputs_and_inputs(llama):
    write("mine.py", HEAD + HONEST)
    Path("data").mkdir()
    make_cohort(llama, methods=[{"name": "mine", "use": "mine.py:Mine"}])
    for weight in (1, 2):
        pd.DataFrame({"w": [weight]}).to_parquet("data/w.parquet")
        assert margins() == {10 * weight}
    write("optional.py", "EXTRA = 3")
    assert margins() == {23}
