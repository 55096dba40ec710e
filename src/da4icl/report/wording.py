"""How figures and names are written for a reader."""

import math
import re
from collections.abc import Iterable, Sequence
from typing import Any

from da4icl.methods.abilities import Marked
from da4icl.methods.base import Method
from da4icl.report.render.table import BLANK

METRIC_NAMES = {
    "accuracy": "Accuracy",
    "precision": "Precision",
    "recall": "Recall",
    "f1": "F1",
    "macro_f1": "Macro-F1",
    "balanced_accuracy": "Balanced accuracy",
    "auroc": "AUROC",
    "auroc_within_folds": "AUROC within folds",
    "sensitivity": "Sensitivity",
    "specificity": "Specificity",
    "rmse": "RMSE",
    "mae": "MAE",
    "r": "r",
}
AS_THEY_ARE = ("auroc", "rmse", "mae", "r")  # the others are shown in percent
_SWEPT = {
    "gamma": "γ = {}",
    "pairs": "{} pairs",
    "retrieval": "{} demos",
    "sub_retrieval": "{} sub-demos",
    "model": "on {}",
    "order": "{} order",
    "layer": "block {}",
}


def scale(metric: str) -> int:
    return 1 if metric in AS_THEY_ARE else 100


def heading(metric: str) -> str:
    return METRIC_NAMES[metric] + " (%)" * (scale(metric) == 100)


def number(metric: str, value: float, sign: str = "") -> str:
    return BLANK if math.isnan(value) else f"{scale(metric) * value:{sign}z.{2 if scale(metric) == 1 else 1}f}"


def ranged(metric: str, value: float, low: float, high: float, sign: str = "") -> str:
    interval = f" ({number(metric, low, sign)} to {number(metric, high, sign)})"
    return number(metric, value, sign) + interval * (not math.isnan(value + low + high))


def with_interval(row: Any) -> str:
    """A row of `metrics` or `subgroups`."""
    return ranged(row.metric, row.mean, row.ci_low, row.ci_high)


def gap(row: Any) -> str:
    """A row that has a paired difference."""
    return ranged(row.metric, row.difference, row.ci_low, row.ci_high, "+")


def listed(names: Iterable[object]) -> str:
    *most, last = map(str, names)
    return f"{', '.join(most)} and {last}" if most else last


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def column_title(name: str) -> str:
    return "MMSE" if name == "mmse" else name


def capitalised(text: str) -> str:
    return text[:1].upper() + text[1:]


def _title(method: Method) -> str:
    base, _, swept = method.name.removesuffix("]").rpartition("[")
    points = [point.partition("=") for point in re.split(r",(?=\w+=)", swept)]
    if not base or not all(key in type(method).model_fields and value for key, _, value in points):
        return method.name
    words = (_SWEPT.get(key, key.replace("_", " ") + " {}").format(value) for key, _, value in points)
    return ", ".join([base, *("1 pair" if each == "1 pairs" else each.replace("dcr ", "DCR ") for each in words)])


class Titles:
    """Writes names for a reader: `icl-random[pairs=1]` becomes `icl-random, 1 pair`, and `spz` gets its mark."""

    def __init__(self, methods: Sequence[Method]) -> None:
        names = {method.name for method in methods}
        self._titles = {method.name: title for method in methods if (title := _title(method)) not in names}
        marked = [method for method in methods if isinstance(method, Marked)]
        for method in marked:
            self._titles[method.name] = f"{self._titles.get(method.name, method.name)} ({method.mark})"
        known = "|".join(map(re.escape, sorted(self._titles, key=len, reverse=True))) or "(?!)"
        # Not in a longer name, in the paper's own row, or where it is marked or explained already.
        kept = "|".join(map(re.escape, ["(published)", *(f for m in marked for f in (f"({m.mark})", m.caveat))]))
        self._names = re.compile(rf"(?<![\w-])(?:{known})(?![\w\[-]|(?<!\]) (?:{kept}))")

    def __call__(self, text: str) -> str:
        return self._names.sub(lambda found: self._titles[found[0]], text)
