"""Sweeps over models: the same methods on several of them."""

from collections.abc import Iterator, Sequence

from da4icl.evaluation.metrics import metric_named
from da4icl.report.lines import majority_line, swept_curve
from da4icl.report.render.exhibit import Exhibit, Plot
from da4icl.report.render.plotting import legend, panels
from da4icl.report.render.table import Table
from da4icl.report.results import Results
from da4icl.report.run_record import ModelRecord
from da4icl.report.wording import in_percent, interval, number
from da4icl.settings import MAJORITY

Family = dict[str, ModelRecord]  # methods that differ only in their model: by name, each one's, the smallest first


def exhibits(results: Results) -> Iterator[Exhibit]:
    """The table and the plot of the models, if the study has several."""
    if len(results.run["models"]) > 1 and results.views:
        families = _families(results)
        yield Exhibit([_table(results, families)], _plot(results, families))


def _families(results: Results) -> list[Family]:
    models = {name: results.models_of(name) for name in results.methods}
    names_by_settings: dict[str, list[str]] = {}
    for method in results.settings.methods:
        if len(models[method.name]) == 1:
            parts = [part.model_dump_json(exclude={"name", "model"}) for part in method.parts]
            names_by_settings.setdefault(f"{method.calibrate} {parts}", []).append(method.name)
    families = []
    for names in names_by_settings.values():
        names.sort(key=lambda name: models[name][0]["parameters"])
        families.append({name: models[name][0] for name in names})
    return families


def _sizes(family: Family) -> list[int]:
    return [model["parameters"] for model in family.values()]


def _size_in_words(parameters: int) -> str:
    for size, unit in ((1e9, "B"), (1e6, "M"), (1e3, "k")):
        if parameters >= size:
            return f"{parameters / size:.3g}{unit}"
    return str(parameters)


def _table(results: Results, families: Sequence[Family]) -> Table:
    swept = results.target.swept_metric
    ranking = results.target.ranking_metric
    header = ["Method", "Model", "Parameters", "Precision"]
    for view in results.views:
        header += [
            f"{view} {title}" for title in (metric_named(swept).title, "95% interval", metric_named(ranking).title)
        ]
    note = "Methods that differ only in their model stand together, the smallest model first."
    table = Table("models", "The models compared", header, left=2)
    table.notes.append(f"{metric_named(swept).title} is in percent. {note}" if in_percent(swept) else note)
    for family in families:
        for name, model in family.items():
            cells = [
                name,
                results.paths.of_model(model["name"]),
                _size_in_words(model["parameters"]),
                model["precision"],
            ]
            for view in results.views:
                row = results.metric(view, name, swept)
                cells += [
                    number(swept, row.mean),
                    interval(row),
                    number(ranking, results.metric(view, name, ranking).mean),
                ]
            table.add(*cells)
    return table


def _plot(results: Results, families: Sequence[Family]) -> Plot | None:
    """A curve for each family whose models differ in size, if there is one."""
    families = [family for family in families if len(set(_sizes(family))) > 1]
    if not families:
        return None
    metric = metric_named(results.target.swept_metric)
    figure, all_axes = panels(list(map(results.name_of, results.views)), metric.heading)
    ticks = sorted({size for family in families for size in _sizes(family)})
    for view, axes in zip(results.views, all_axes, strict=True):
        for place, family in enumerate(families):
            label, _, _ = results.paths(next(iter(family))).partition("[model=")
            swept_curve(results, view, axes, _sizes(family), list(family), place, label)
        majority_line(results, view, axes)
        axes.set_xscale("log")
        axes.minorticks_off()
        axes.set(xticks=ticks, xticklabels=list(map(_size_in_words, ticks)), xlabel="Parameters")
    legend(figure, all_axes)
    majority = " and the majority class dashed" if results.target.baseline == MAJORITY else ""
    caption = (
        f"{metric.title} against the model's size, with 95% intervals over participants{majority}. "
        "A model picked from this plot is picked on the test data, and no figure is corrected for that."
    )
    return Plot("scale", caption, figure)
