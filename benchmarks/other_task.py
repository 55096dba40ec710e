"""How often the check for another task marks transcripts of another task, and of the same one.

python benchmarks/other_task.py data/dnlt-bp
"""

import sys
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from da4icl.checks.novelty import CommonWords, Marks, SupportWords
from da4icl.corpus.overlap import Rows
from da4icl.corpus.rows import transcript_rows
from da4icl.corpus.standalone import read_texts
from da4icl.settings import Reading

SPLITS = 200


def read(story: Path) -> Rows:
    """The patients with AD and the controls who told one story."""
    rows = []
    for label in ("ADs", "Controls"):
        records, _ = read_texts([story / label], Reading())
        rows += [row | {"label": label} for row in transcript_rows(story.name, records)]
    return rows


def marks(support: Rows, new: Rows) -> Sequence[Marks]:
    """The marks that a study gives, and those that its export gives."""
    support_words = SupportWords(support)
    common_words = CommonWords.of(support_words)
    assert common_words
    return [reference.marks([row["text"] for row in new]) for reference in (support_words, common_words)]


def held_out(rows: Rows, size: int) -> str:
    """What is marked in the rest, over random support sets of this size."""
    draw = np.random.default_rng(0)
    is_marked, is_patient, is_warned = [], [], []
    for _ in range(SPLITS):
        shuffled = [rows[number] for number in draw.permutation(len(rows))]
        rest = shuffled[size:]
        both = marks(shuffled[:size], rest)
        is_marked += zip(*(of_one.is_marked for of_one in both), strict=True)
        is_patient += [row["label"] == "ADs" for row in rest]
        is_warned.append([of_one.are_of_another_task(len(rest)) for of_one in both])
    marked, patients = np.array(is_marked), np.array(is_patient)
    tables = {"all": marked, "AD": marked[patients], "controls": marked[~patients], "warned": np.array(is_warned)}
    return "; ".join("{} {:.1%} ({:.1%})".format(name, *table.mean(axis=0)) for name, table in tables.items())


def main(folder: Path) -> None:
    stories = {name: read(folder / name) for name in ("Cinderella", "Dog")}
    print("The share that a study marks, and in brackets that its export marks.")
    for support, new in (("Cinderella", "Dog"), ("Dog", "Cinderella")):
        shares = (np.mean(of_one.is_marked) for of_one in marks(stories[support], stories[new]))
        print("{} in a {} study: {:.1%} ({:.1%})".format(new, support, *shares))
    for name, size in (("Cinderella", 10), ("Cinderella", 30), ("Dog", 10), ("Dog", 30), ("Dog", 75)):
        print(f"{name}, held out from {size}: {held_out(stories[name], size)}")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
