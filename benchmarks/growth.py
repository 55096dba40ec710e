"""How the steps around the model grow, from Pitt's 550 queries to ten times as many. All data are random."""

import multiprocessing
import os
import resource
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from da4icl.corpus.overlap import groups
from da4icl.engine.cache import ArrayStore
from da4icl.evaluation.sample import samples
from da4icl.study.artifacts import EMBEDDINGS, read_embeddings, write_rows
from da4icl.target import Classes

SIZES = (550, 5500)  # queries
METHODS = 4
SEEDS = 10
WIDTH = 4096  # of an embedding
Step = Callable[[], object]


def statistics(size: int, draw: np.random.Generator) -> Step:
    """4 methods, 10 seeds"""
    ids = list(map(str, range(size)))
    people = pd.DataFrame({"id": ids, "participant": ids, "label": draw.choice(["a", "b"], size)})
    people = people.assign(corpus="c", overlap=False)
    rows = pd.MultiIndex.from_product([ids, map(str, range(METHODS)), range(SEEDS)], names=["id", "method", "seed"])
    rows = rows.to_frame(index=False).assign(corpus="c", margin=draw.normal(size=len(rows)))
    rows["predicted"] = np.where(rows["margin"] > 0, "a", "b")
    return lambda: [sample.metrics() for _, sample in samples(rows, people, Classes(("a", "b")))]


def cache(size: int, draw: np.random.Generator) -> Step:
    """40 reads a query, in a file for every 25 queries, looked up 256 queries at a time"""
    written = ArrayStore(Path("cache"))
    keys = [draw.bytes(16) for _ in range(40 * size)]
    for number, key in enumerate(keys, 1):
        written.add(key, np.zeros(3, np.float32))
        if number % 1000 == 0:
            written.flush()
    reader = ArrayStore(Path("cache"))
    run = 40 * 256
    return lambda: [len(reader.find(set(keys[first : first + run]))) for first in range(0, len(keys), run)]


def embeddings(size: int, draw: np.random.Generator) -> Step:
    """4,096 numbers a query, which are 9 and 90 MB"""
    row = {"corpus": "c", "n_tokens": 1, "n_normed": 1, "norm_sums": [1.0]}
    path = Path("embeddings.parquet")

    def write() -> None:
        rows = (row | {"id": str(n), "embedding": draw.random(WIDTH, np.float32)} for n in range(size))
        write_rows(path, rows, EMBEDDINGS)

    writer = multiprocessing.get_context("fork").Process(target=write)  # so that its memory is not counted
    writer.start()
    writer.join()
    return partial(read_embeddings, path)


def near_copies(size: int, draw: np.random.Generator) -> Step:
    """100 words a query, by Zipf's law"""
    texts = (" ".join(f"w{word}" for word in draw.zipf(1.3, 100)) for _ in range(size))
    rows = ({"corpus": "c", "id": str(n), "participant": str(n), "text": text} for n, text in enumerate(texts))
    return partial(groups, [row | {"named_participant": False} for row in rows])


def measure(prepare: Callable[[int, np.random.Generator], Step], size: int) -> str:
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        step = prepare(size, np.random.default_rng(0))
        before = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
        started = time.process_time()
        step()
        seconds = time.process_time() - started
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return f"{seconds:.2f} s, {(peak - before) / 1024:,.0f} MB"


def main() -> None:
    print("CPU time, and the rise in peak memory.\n\n| Step | Of | 550 queries | 5,500 |\n|---|---|--:|--:|")
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), max_tasks_per_child=1) as pool:
        for prepare in (statistics, cache, embeddings, near_copies):
            cells = [pool.submit(measure, prepare, size).result() for size in SIZES]
            print(f"| {prepare.__name__.replace('_', '-')} | {prepare.__doc__} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
