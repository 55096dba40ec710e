"""Times the paper's protocol, a plain Transformers loop and the engine side by side, and compares their margins."""

import argparse
import math
import multiprocessing
import platform
import statistics
import sys
from collections.abc import Callable
from functools import partial
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any, NamedTuple

import contenders
import torch
from contenders import ORDERS, Result
from meter import Meter, Phase
from workload import RANDOM_8B, SHAPES, Workload

from da4icl.engine import devices
from da4icl.settings import ModelSettings


class Size(NamedTuple):
    """How much work the benchmark does."""

    support: int  # transcripts
    queries: int
    paper_queries: int  # those that the paper's protocol runs too
    product_rounds: int


class Contender(NamedTuple):
    """One way to do the work, and how long it may keep the machine in one turn."""

    run: Callable[[Any, Workload, Meter], Result]
    turn_seconds: float


# `medium` keeps the ratio of queries to support transcripts that `full` has, since the gains depend on it.
SIZES = {"quick": Size(10, 10, 1, 5), "medium": Size(24, 38, 1, 20), "full": Size(108, 170, 3, 100)}
TOLERANCE = 1e-3  # between the engine's margins and the plain loop's, in float32


def _compete(contender: Contender, work: Workload, turns: Connection) -> None:
    """A contender's process. It sends None after each turn, and its result after the last."""
    model = work.load()
    with torch.inference_mode():
        model(input_ids=torch.ones(1, 64, dtype=torch.long, device=model.device), use_cache=False)  # warm-up
    meter = Meter(model, turns, contender.turn_seconds)
    result = contender.run(model, work, meter)
    result.phases = meter.phases
    turns.send(result)


def race(entries: dict[str, Contender], work: Workload) -> dict[str, Result]:
    """Runs each contender in a process of its own, so that its peak memory is its own; only one runs at any moment."""
    context = multiprocessing.get_context("spawn")
    running = {}
    for name, contender in entries.items():
        our_end, their_end = context.Pipe()
        context.Process(target=_compete, args=(contender, work, their_end), daemon=True).start()
        their_end.close()
        our_end.recv()  # it has loaded its model
        running[name] = our_end
    results = {}
    while running:
        for name, turns in list(running.items()):
            turns.send(None)
            if result := turns.recv():
                results[name] = result
                del running[name]
                print(f"{name}: done", file=sys.stderr)
    return results


def _job_costs(results: dict[str, Result], work: Workload) -> dict[str, Phase]:
    """The cost of the whole job for the plain loop and for the engine, by the title of their rows."""
    batches = f", batches of {work.batch_tokens:,} tokens" if work.batch_tokens else ""
    costs = {f"(b) plain loop{batches}": results["plain"].cost()}
    for order in ORDERS:
        costs[f"(c) engine, {order}"] = results[order].cost()
    return costs


def print_workload(work: Workload) -> None:
    print(
        f"{work.model.name}, {work.info.layers} layers, {work.model.dtype}, {devices.use_cpus(None)} threads on "
        f"{devices.device_name(torch.device(work.device))} ({platform.machine()}), torch {torch.__version__}\n"
        f"{len(work.support)} support transcripts, {len(work.queries)} queries, {work.seeds} seeds\n"
    )


def print_table(results: dict[str, Result], work: Workload) -> None:
    """Prints each contender's time, work and memory, in Markdown."""
    plain = results["plain"]
    rates = results["products"].rates
    sample = plain.phases["paper sample"]
    paper_seconds = sample.seconds * plain.paper_tokens / sample.tokens
    print("| | Seconds | Tokens | Against (a) | Against (b) | GFLOP/s | Of (d) | Peak MB |")
    print("|---|--:|--:|--:|--:|--:|--:|--:|")
    print(
        f"| (a) paper's protocol, scaled from {sample.tokens:,} tokens | "
        f"{paper_seconds:,.0f} | {plain.paper_tokens:,} | | | | | |"
    )
    costs = _job_costs(results, work) | {"one seed of DCR-ICL, plain loop": plain.cost(("embed", "score"))}
    for title, cost in costs.items():
        rate = cost.flops / cost.seconds
        print(
            f"| {title} | {cost.seconds:,.0f} | {cost.tokens:,} | {paper_seconds / cost.seconds:.1f}× | "
            f"{plain.cost().seconds / cost.seconds:.2f}× | {rate / 1e9:.0f} | {rate / max(rates):.0%} | "
            f"{cost.peak_bytes / 1e6:,.0f} |"
        )
    print(f"| (d) matrix products, best of {len(rates)} rounds | | | | | {max(rates) / 1e9:.0f} | | |")
    print(f"| the same, median round | | | | | {statistics.median(rates) / 1e9:.0f} | | |\n")


def print_linear_layers(results: dict[str, Result], work: Workload) -> None:
    """Prints the share of the time that the linear layers took, where that was measured."""
    best_rate = max(results["products"].rates)
    for title, cost in _job_costs(results, work).items():
        if cost.linear_seconds:
            rate = cost.linear_flops / cost.linear_seconds
            print(
                f"{title}: its linear layers took {cost.linear_seconds / cost.seconds:.0%} of the time, "
                f"at {rate / 1e9:.0f} GFLOP/s, which is {rate / best_rate:.0%} of (d)."
            )


def print_growth(engine: Result) -> None:
    """Prints how the engine's cost grows with the number of queries."""
    tenth = engine.phases["tenth"]
    whole = engine.phases["score"]
    print(
        f"Scoring all queries against a tenth of them: {whole.seconds / tenth.seconds:.1f}× the time, "
        f"{whole.peak_bytes / tenth.peak_bytes:.2f}× the peak memory."
    )


def _differences(margins: dict[str, float], reference: dict[str, float]) -> list[float]:
    return [abs(margins[query_id] - margin) for query_id, margin in reference.items()]


def compare_margins(results: dict[str, Result]) -> float:
    """Prints how far the engine's margins lie from the plain loop's, and returns the largest difference."""
    plain = results["plain"]
    by_order = {order: _differences(results[order].margins[order], plain.margins[order]) for order in ORDERS}
    all_differences = [*by_order["listed"], *by_order["far_first"]]
    largest = max(all_differences)
    print(f"Largest difference from the plain loop's margins, of {len(all_differences)}: {largest:.1e}.")
    if plain.unbatched_margins:
        rivals = {
            "the engine": by_order["listed"],
            "itself without batches": _differences(plain.margins["listed"], plain.unbatched_margins),
        }
        for rival, differences in rivals.items():
            print(
                f"The batched loop against {rival}: median difference {statistics.median(differences):.1e}, "
                f"largest {max(differences):.1e}."
            )
    return largest


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--size", choices=SIZES, default="quick")
    parser.add_argument("--support", type=Path, help="a CSV with id, label and text (default: random words)")
    parser.add_argument("--queries", type=Path, help="likewise")
    parser.add_argument("--model", default=ModelSettings().name, help=f"a hub name, a folder, {' or '.join(SHAPES)}")
    parser.add_argument("--layers", type=int, default=32, help="the depth of a random model")
    parser.add_argument("--batch-tokens", type=int, help="of the plain loop (default: 16,384; on a CPU, no batches)")
    parser.add_argument("--device", default="auto")
    parser.add_argument("--dtype", default="auto", choices=["auto", "float32", "bfloat16", "float16"])
    parser.add_argument("--seeds", type=int, default=10)
    return parser.parse_args()


def main() -> None:
    options = parse_options()
    size = SIZES[options.size]
    work = Workload.of(options, size.support, size.queries)
    # Turns are about in proportion to the work, so that all contenders span the same minutes.
    entries = {
        "plain": Contender(partial(contenders.plain_loop, sample=size.paper_queries), 8),
        "listed": Contender(partial(contenders.engine, order="listed"), 5.5),
        "far_first": Contender(partial(contenders.engine, order="far_first"), 3),
        "products": Contender(partial(contenders.matrix_products, rounds=size.product_rounds), math.inf),
    }
    if work.device == "cpu" and work.model.name != RANDOM_8B:
        results = race(entries, work)
    else:  # four copies of the model would not fit
        results = {}
        for name, contender in entries.items():
            results |= race({name: contender._replace(turn_seconds=math.inf)}, work)

    print_workload(work)
    print_table(results, work)
    print_linear_layers(results, work)
    print_growth(results["listed"])
    largest_difference = compare_margins(results)
    # Half precision rounds differently when a prompt is split, so there the difference is only shown.
    if largest_difference > TOLERANCE and work.model.dtype == "float32":
        sys.exit("The margins disagree.")


if __name__ == "__main__":
    main()
