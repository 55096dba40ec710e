"""Analyses the finished studies of replication.py as studies/replication.yaml plans: a table and a forest plot."""

import argparse
import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import matplotlib
import numpy as np
import pandas as pd
import yaml
from matplotlib.figure import Figure
from scipy.stats import t

import da4icl
from da4icl.evaluation.differences import holm

PLAN = yaml.safe_load((Path(__file__).parent / "studies/replication.yaml").read_text(encoding="utf-8"))
PRIMARY = {
    "DCR minus random demos": ("icl-dcr", "icl-random"),
    "DA4ICL minus DCR": ("da4icl", "icl-dcr"),
    "DA4ICL minus no task vectors": ("da4icl", "vectors-none"),
}
SECONDARY = {"DA4ICL minus no demos (secondary)": ("da4icl", "icl-zero")}
MODELS = {"smollm2": "SmolLM2", "olmo2": "OLMo 2"}


class Study(NamedTuple):
    task: str
    predictions: pd.DataFrame  # of the queries that do not overlap the support set, with the column `is_positive`


class Difference(NamedTuple):
    """Of two AUROCs."""

    value: float
    error: float
    degrees: float  # of freedom, by Satterthwaite's rule. The variance over seeds rests on only five.

    @property
    def interval(self) -> tuple[float, float]:
        half = t.ppf(0.975, self.degrees) * self.error
        return self.value - half, self.value + half

    @property
    def p(self) -> float:
        return float(2 * t.sf(abs(self.value) / self.error, self.degrees))

    def __str__(self) -> str:
        low, high = self.interval
        return f"{self.value:+z.3f} ({low:+z.3f} to {high:+z.3f})".replace("-", "−")


def read_study(name: str, folder: Path) -> Study:
    study = da4icl.load(folder)
    rows = study.predictions.merge(study.transcripts.loc[~study.transcripts["overlap"], ["corpus", "id"]])
    return Study(
        PLAN[name]["task"], rows.assign(is_positive=rows["label"] == PLAN[name]["config"]["labels"][0]["name"])
    )


def placements(study: Study, method: str) -> pd.DataFrame:
    """DeLong's placements, by query and seed: the share of the other class that it is rightly ordered against."""
    rows = study.predictions[study.predictions["method"] == method]
    margins = rows.pivot(index=["is_positive", "id"], columns="seed", values="margin")
    is_positive = margins.index.get_level_values("is_positive").to_numpy()
    values = margins.to_numpy()
    is_right = (
        np.sign(values[is_positive, None] - values[None, ~is_positive]) + 1
    ) / 2  # (positives, negatives, seeds)
    shares = np.empty_like(values)
    shares[is_positive] = is_right.mean(1)
    shares[~is_positive] = is_right.mean(0)
    return pd.DataFrame(shares, margins.index, margins.columns)


def auroc(study: Study, method: str) -> float:
    return float(placements(study, method).loc[True].mean(axis=None))


def mean_difference(studies: Sequence[Study], first: str, second: str) -> Difference:
    """The unweighted mean over the studies. Those of one task share their queries and their random demos."""
    by_query = defaultdict(list)
    by_seed = defaultdict(list)
    for study in studies:
        differences = placements(study, first) - placements(study, second)
        by_seed[study.task].append(differences.loc[True].mean())
        of_class = differences.mean(axis="columns").groupby("is_positive")
        size = of_class.transform("size")
        by_query[study.task].append((of_class.obj - of_class.transform("mean")) / np.sqrt(size * (size - 1)))
    parts = []  # each variance, with its degrees of freedom
    for task in by_query:
        influences = pd.concat(by_query[task]).groupby("id").sum()
        seeds = pd.concat(by_seed[task], axis="columns").sum(axis="columns")
        parts += [((influences**2).sum(), len(influences) - 2), (seeds.sem() ** 2, len(seeds) - 1)]
    variance = sum(part for part, _ in parts)
    degrees = variance**2 / sum(part**2 / of_part for part, of_part in parts)
    total = sum(seeds.mean() for of_task in by_seed.values() for seeds in of_task)
    return Difference(total / len(studies), math.sqrt(variance) / len(studies), degrees)


def title_of(name: str) -> str:
    task, model = name.split("-")
    return f"{task}, {MODELS[model]}"


def cell(study: Study, method: str) -> str:
    """The AUROC, the accuracy at the fitted threshold if there is one, and any median label mass."""
    rows = study.predictions[study.predictions["method"] == method]
    if rows.empty:
        return ""
    parts = [f"{auroc(study, method):.2f}"]
    if rows["threshold"].notna().all():
        parts.append(f"{(rows['predicted'] == rows['label']).mean():.0%}")
    mass = f" ({rows['label_mass'].median():.2f})" if rows["label_mass"].notna().any() else ""
    return ", ".join(parts) + mass


def print_table(studies: Mapping[str, Study]) -> None:
    print(f"| | {' | '.join(map(title_of, studies))} | Mean AUROC |")
    print("|---|" + "---|" * (len(studies) + 1))
    print(f"| Queries | {' | '.join(str(study.predictions['id'].nunique()) for study in studies.values())} | |")
    for method in dict.fromkeys(method for study in studies.values() for method in study.predictions["method"]):
        cells = [cell(study, method) for study in studies.values()]
        mean = f"{np.mean([auroc(study, method) for study in studies.values()]):.2f}" if all(cells) else ""
        print(f"| `{method}` | {' | '.join(cells)} | {mean} |")


def forest_plot(studies: Mapping[str, Study]) -> Figure:
    comparisons = PRIMARY | SECONDARY
    figure = Figure(figsize=(7.5, 0.5 + len(comparisons) * (0.45 + 0.2 * (len(studies) + 1))), layout="constrained")
    for axes, (title, pair) in zip(figure.subplots(len(comparisons), sharex=True), comparisons.items(), strict=True):
        rows = {title_of(name): mean_difference([study], *pair) for name, study in studies.items()}
        rows["Mean"] = mean_difference(list(studies.values()), *pair)
        for place, (name, difference) in enumerate(rows.items()):
            colour, marker = ("black", "D") if name == "Mean" else ("#0072B2", "o")
            axes.plot(difference.interval, [place, place], color=colour)
            axes.plot(difference.value, place, color=colour, marker=marker, markersize=5)
        axes.axvline(0, color="0.3", linestyle=":", linewidth=0.8)
        axes.set(yticks=range(len(rows)), yticklabels=list(rows), ylim=(len(rows) - 0.4, -0.6))
        axes.set_title(title, loc="left", fontweight="bold")
        axes.secondary_yaxis("right").set_yticks(range(len(rows)), list(map(str, rows.values())))
    axes.set_xlabel("Difference in AUROC, with its 95% interval")
    return figure


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("studies", type=Path, help="where the studies ran")
    parser.add_argument("--plot", type=Path, default=Path("replication.svg"))
    arguments = parser.parse_args()
    finished = [name for name in PLAN if (arguments.studies / name / "results/run.json").exists()]
    studies = {name: read_study(name, arguments.studies / name) for name in finished}
    print_table(studies)

    means = {title: mean_difference(list(studies.values()), *pair) for title, pair in (PRIMARY | SECONDARY).items()}
    corrected = dict(zip(PRIMARY, holm([means[title].p for title in PRIMARY]), strict=True))
    for title, mean in means.items():
        print(f"\n{title}: {mean}, p = {corrected.get(title, mean.p):.2g}")
    for name in PLAN.keys() - finished:
        print(f"\n{name} was not run.")
    with matplotlib.rc_context({"font.size": 9, "svg.fonttype": "none", "svg.hashsalt": "da4icl"}):
        forest_plot(studies).savefig(arguments.plot)


if __name__ == "__main__":
    main()
