"""The same methods on several models."""

from collections.abc import Iterator
from typing import Any

from da4icl.report.render.plotting import Exhibit, Plot, legend, majority_line, panels, swept_curve
from da4icl.report.render.table import Table
from da4icl.report.results import Results
from da4icl.report.wording import METRIC_NAMES, heading, number


def _count(parameters: int) -> str:
    size, unit = next(
        (size, unit) for size, unit in ((1e9, "B"), (1e6, "M"), (1e3, "k"), (0, "")) if parameters >= size
    )
    return f"{parameters / (size or 1):.3g}{unit}"


def _families(results: Results) -> list[dict[str, dict[str, Any]]]:
    """Methods that differ only in their model: each one's model by its name, the smallest first."""
    families: dict[str, dict[str, dict[str, Any]]] = {}
    for method in results.settings.methods:
        if len(models := results.models_of(method.name)) == 1:
            parts = [part.model_dump_json(exclude={"name", "model"}) for part in method.parts]
            families.setdefault(f"{method.calibrate} {parts}", {})[method.name] = models[0]
    return [dict(sorted(family.items(), key=lambda pair: pair[1]["parameters"])) for family in families.values()]


def _table(results: Results) -> Table:
    first, second = ("rmse", "r") if results.settings.quantity else ("accuracy", "auroc")
    header = ["Method", "Model", "Parameters", "Precision"]
    header += [
        f"{view} {title}"
        for view in results.views
        for title in (METRIC_NAMES[first], "95% interval", METRIC_NAMES[second])
    ]
    table = Table("models", "The models compared", header, left=2)
    table.notes.append(
        "Percent. " * (first == "accuracy")
        + "Methods that differ only in their model stand together, the smallest model first."
    )
    for family in _families(results):
        for name, model in family.items():
            cells = []
            for view in results.views:
                row, area = (results.metric(view, name, metric) for metric in (first, second))
                interval = f"{number(first, row.ci_low)} to {number(first, row.ci_high)}"
                cells += [number(first, row.mean), interval, number("r" if second == "r" else first, area.mean)]
            table.add(name, model["name"], _count(model["parameters"]), model["precision"], *cells)
    return table


def _plot(results: Results) -> Plot | None:
    families = [family for family in _families(results) if len({m["parameters"] for m in family.values()}) > 1]
    if not families:
        return None
    figure, all_axes = panels(results.views, heading(results.swept_metric))
    ticks = sorted({model["parameters"] for family in families for model in family.values()})
    for view, axes in zip(results.views, all_axes, strict=True):
        for place, family in enumerate(families):
            sizes, label = (
                [model["parameters"] for model in family.values()],
                next(iter(family)).partition("[model=")[0],
            )
            swept_curve(results, view, axes, sizes, list(family), place, label)
        majority_line(results, view, axes)
        axes.set_xscale("log")
        axes.minorticks_off()
        axes.set(xticks=ticks, xticklabels=list(map(_count, ticks)), xlabel="Parameters")
    legend(figure, all_axes)
    caption = (
        f"{METRIC_NAMES[results.swept_metric]} against the model's size, with 95% intervals over participants"
        + " and the majority class dashed" * (not results.settings.quantity)
        + ". A model picked from this plot is picked on the test data."
    )
    return Plot("scale", caption, figure)


def exhibits(results: Results) -> Iterator[Exhibit]:
    if len(results.run["models"]) > 1 and results.views:
        yield Exhibit([_table(results)], _plot(results))
