"""How far anchoring moved the margin, and how much of that the task vectors account for."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from da4icl.methods.abilities import HasControls
from da4icl.methods.base import Method
from da4icl.report.results import Results


class _Trio(NamedTuple):
    """The names of an anchored method and of its controls."""

    anchored: str
    plain: str  # the same prompts, with no edit
    control: str  # the same edit, without each demo's own vector


def _shows_its_margins(results: Results, method: Method) -> bool:
    """Whether its predictions have the margins of one γ, as they were read. Calibration rescales several classes'."""
    return not method.needs.chooses_gamma and (results.target.is_binary or not method.calibrate)


def _trio(results: Results) -> _Trio | None:
    """The first anchored method that has both controls. Those read by the labels come first, and then the lead."""
    settings = results.settings
    methods = [method for method in settings.methods if _shows_its_margins(results, method)]
    for method in sorted(methods, key=lambda method: (method.needs.fits_readout, method.name != results.lead)):
        if not isinstance(method, HasControls):
            continue
        by_key = {
            other.control_key: other.name
            for other in reversed(methods)  # so that the first of equals stands
            if isinstance(other, HasControls) and settings.model_of(other) == settings.model_of(method)
        }
        names = {kind: by_key[key] for kind, key in method.controls.items() if key in by_key}
        control = names.get("none") or names.get("shuffled")
        if "plain" in names and control:
            return _Trio(method.name, names["plain"], control)
    return None


def _margins(results: Results, trio: _Trio) -> list[pd.Series]:
    """Each method's margins, by query and seed. Among more classes it is the lead of the plain method's best one."""
    frames = [results.by_method[name].set_index(["corpus", "id", "seed"]) for name in trio]
    if results.target.is_binary:
        return [frame["margin"] for frame in frames]
    scores = [frame[results.target.score_columns] for frame in frames]
    _, plain, _ = scores
    is_best = pd.get_dummies(plain.idxmax(axis=1)).reindex(columns=plain.columns, fill_value=False)
    leads = []
    for of_method in scores:
        shared, is_chosen = of_method.align(is_best, join="inner")
        leads.append(shared.where(is_chosen).max(axis=1) - shared.mask(is_chosen).max(axis=1))
    return leads


def _size(change: float) -> str:
    """A change to two decimals, or to its first digit where that lies further on."""
    return f"{change:.2f}" if change >= 0.01 else np.format_float_positional(change, 1, fractional=False, trim="-")


def sentence(results: Results) -> str | None:
    """Both as mean absolute changes over all queries and seeds, if the study has the controls."""
    trio = _trio(results)
    if trio is None or not set(trio) <= results.by_method.keys():
        return None
    anchored, plain, control = _margins(results, trio)
    moved = (anchored - plain).abs().mean()
    by_vectors = (anchored - control).abs().mean()
    verb = "account for" if by_vectors <= moved else "alone moved it by"
    return (
        f"Anchoring moved a query's margin by {_size(moved)} on average ({trio.anchored} against {trio.plain}), "
        f"and the task vectors {verb} {_size(by_vectors)} (against {trio.control})."
    )
