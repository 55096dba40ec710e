"""What `da4icl run` costs around a method that takes next to nothing: TF-IDF on 40 made-up transcripts, in 5 folds.

    python benchmarks/overhead.py --against DIR

DIR is another source tree, such as a checkout of the last release. Both trees run in this environment, by turns. Times
are CPU seconds of the command and of all the processes that it starts, which other work on the machine hardly moves.
"""

import argparse
import csv
import os
import random
import resource
import subprocess
import sys
import tempfile
from collections import defaultdict
from pathlib import Path
from statistics import median

import yaml

THIS_TREE = Path(__file__).resolve().parents[1]
TRANSCRIPTS, FOLDS = 40, 5
SHARED_WORDS = "the a boy girl mother is on and she he falling taking water over".split()
TELLING_WORDS = {"AD": "uh um thing that there".split(), "HC": "stool cookie jar sink curtain".split()}
# Each run of one study, with what its config changes. Any change runs `validate` and the jobs from `infer` on again.
RUNS = {"first run": {}, "after one change": {"methods": [{"use": "tfidf", "name": "words"}]}}


def write_corpus(path: Path) -> None:
    draw = random.Random(0)
    with path.open("w", newline="", encoding="utf-8") as file:
        table = csv.writer(file)
        table.writerow(["id", "label", "age", "sex", "text"])
        for number in range(TRANSCRIPTS):
            label, other_label = ("AD", "HC") if number % 2 else ("HC", "AD")
            words = 2 * (SHARED_WORDS + TELLING_WORDS[label]) + TELLING_WORDS[other_label]
            text = " ".join(draw.choices(words, k=draw.randint(40, 120)))
            table.writerow([f"p{number:02d}", label, draw.randint(60, 85), draw.choice("MF"), f"{text}."])


def write_config(study: Path, changes: dict[str, object]) -> None:
    corpora = [{"name": "cohort", "path": "cohort.csv"}]
    config = {"corpora": corpora, "folds": FOLDS, "methods": ["tfidf"]}
    (study / "config.yaml").write_text(yaml.safe_dump(config | changes))


def cpu_seconds_of_children() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def cpu_seconds_of_run(tree: Path, study: Path) -> float:
    command = [sys.executable, "-c", "from da4icl.cli import main; main()", "run"]
    environment = os.environ | {"PYTHONPATH": str(tree / "src")}
    before = cpu_seconds_of_children()
    process = subprocess.run(command, cwd=study, env=environment, capture_output=True, text=True, check=False)
    if process.returncode:
        sys.exit(f"The run of {tree} failed:\n{process.stderr}")
    return cpu_seconds_of_children() - before


def measure(tree: Path, seeds: int) -> dict[str, float]:
    """The CPU seconds of each of `RUNS`, in a new study."""
    seconds = {}
    with tempfile.TemporaryDirectory() as folder:
        study = Path(folder)
        write_corpus(study / "cohort.csv")
        for run, changes in RUNS.items():
            write_config(study, {"seeds": seeds} | changes)
            seconds[run] = cpu_seconds_of_run(tree, study)
    return seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--against", type=Path, required=True, metavar="DIR", help="the source tree to compare with")
    parser.add_argument("--seeds", type=int, nargs="+", default=[1, 10], help="a study for each (default: 1 10)")
    parser.add_argument("--repeats", type=int, default=1, help="the median of this many is shown")
    options = parser.parse_args()
    other_tree = options.against.resolve()

    print(f"| Seeds | Run | This tree | {other_tree.name} | Ratio |\n|--:|---|--:|--:|--:|")
    for seeds in options.seeds:
        times = defaultdict(list)
        for _ in range(options.repeats):
            for side, tree in (("this", THIS_TREE), ("other", other_tree)):
                for run, seconds in measure(tree, seeds).items():
                    times[side, run].append(seconds)
        for run in RUNS:
            this, other = median(times["this", run]), median(times["other", run])
            print(f"| {seeds} | {run} | {this:.1f} s | {other:.1f} s | {this / other:.2f} |", flush=True)


if __name__ == "__main__":
    main()
