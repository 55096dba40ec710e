"""Whether the 95% intervals hold the truth, and the tests keep their level, when models are really fitted.

    python benchmarks/coverage.py --data data/dnlt-bp

Every interval and test is the product's own. A cell is one kind of cohort, and a rate is a share of `--cohorts` of that
kind. A wide interval covers too, so each cell also has its mean width, and how often a real effect was found.

Each cell is kept as a file in `--out`, so a run that is stopped goes on where it was. Empty that folder after a change
to the statistics. Without `--data`, the folder of DNLT-BP, the cells of real speech are left out.
"""

import argparse
import re
from collections.abc import Callable, Iterator
from functools import partial
from itertools import product
from pathlib import Path

import pandas as pd
from cohorts import DESIGNS, SHAPES, STRENGTHS
from outcomes import COVERAGE, FALSE_CLAIMS, POWER, WIDTH
from scipy.stats import binom
from trials import claims_cell, figures_cell, shuffled_cell

from da4icl.evaluation import differences

MOST_ERRORS = 0.08  # of intervals that miss, and of false claims
MOST_VISITS = 3
FLIPS = 2000  # of the sign-flip test. Its p is only held against 0.05 here, which needs fewer than the product takes.
REAL = [("Cinderella", "ADs", "Controls"), ("Cinderella", "ADs", "MCIs", "Controls"), ("Dog", "ADs", "Controls")]


def cells(data: Path | None) -> Iterator[tuple[str, Callable[[int], pd.DataFrame]]]:
    """Each cell's name, and the function that measures it on a number of cohorts."""
    for shape, strength, design, visits in product(SHAPES, STRENGTHS, DESIGNS, (1, MOST_VISITS)):
        if SHAPES[shape].allows(DESIGNS[design]):
            yield f"{shape} {strength} {design} {visits}", partial(figures_cell, shape, strength, design, visits)
    for shape, design in product(SHAPES, ("held out", "5 folds")):
        if SHAPES[shape].allows(DESIGNS[design]):
            yield f"claims {shape} {design}", partial(claims_cell, shape, design)
    for corpus, *classes in REAL if data else []:
        folders = {name: data / corpus / name for name in classes}
        yield f"shuffled {corpus} {len(classes)}", partial(shuffled_cell, folders)


def beyond_the_limit(rates: pd.DataFrame) -> pd.DataFrame:
    """The rates with more errors than the limit, and for each the chance of so many if the limit held."""
    checked = rates[rates["rate"].isin([COVERAGE, FALSE_CLAIMS])]
    errors = checked["value"].where(checked["rate"] == FALSE_CLAIMS, 1 - checked["value"])
    chances = binom.sf((errors * checked["cohorts"]).round() - 1, checked["cohorts"], MOST_ERRORS)
    return checked.assign(by_chance=chances)[errors > MOST_ERRORS + 1e-9].sort_values("by_chance")


def _in_percent(values: pd.Series) -> str:
    return f"{100 * values.mean():.0f} ({100 * values.min():.0f} to {100 * values.max():.0f})"


def summary(rates: pd.DataFrame) -> Iterator[str]:
    """Tables of each rate's mean over the cells, with its range."""
    rates = rates.assign(
        scored=rates["design"].where(rates["design"] == "held out", "cross-validated"),
        subject=rates["subject"].str.replace(r"^(metric|beats chance), .*", r"\1", regex=True),
    )
    layouts = {
        COVERAGE: (["subject", "metric"], ["scored"]),
        FALSE_CLAIMS: (["subject", "metric"], ["scored"]),
        POWER: (["subject", "metric", "strength"], ["scored"]),
        WIDTH: (["subject", "metric", "strength"], ["scored"]),
    }
    for (rate, (rows, columns)), is_real in product(layouts.items(), (False, True)):
        shown = rates[(rates["rate"] == rate) & ((rates["strength"] == "shuffled") == is_real)]
        if len(shown):
            table = shown.pivot_table("value", rows, columns, aggfunc=_in_percent, fill_value="")
            yield f"{rate.capitalize()}{' on real speech' if is_real else ''}, times 100\n{table.to_string()}"
    beyond = beyond_the_limit(rates).drop(columns="scored")
    checked = rates["rate"].isin([COVERAGE, FALSE_CLAIMS]).sum()
    yield f"{len(beyond)} of {checked} rates have more than {MOST_ERRORS:.0%} errors."
    if len(beyond):
        yield beyond.to_string(index=False, float_format="{:.3f}".format)


def main() -> None:
    differences.FLIPS = FLIPS
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--cohorts", type=int, default=200, help="in each cell")
    parser.add_argument("--only", default="", help="a regular expression for the names of the cells to take")
    parser.add_argument("--data", type=Path)
    parser.add_argument("--out", type=Path, default=Path("studies/coverage"))
    options = parser.parse_args()
    options.out.mkdir(parents=True, exist_ok=True)
    frames = []
    for name, measure in cells(options.data):
        if not re.search(options.only, name):
            continue
        file = options.out / f"{name}, {options.cohorts} cohorts.csv"
        if not file.exists():
            print(name, flush=True)
            measure(options.cohorts).to_csv(file, index=False)
        frames.append(pd.read_csv(file))
    print(*summary(pd.concat(frames, ignore_index=True)), sep="\n\n")


if __name__ == "__main__":
    main()
