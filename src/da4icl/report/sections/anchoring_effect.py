"""How far anchoring moved the margin, and how much of that the task vectors account for."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from da4icl.methods.anchored import Anchored
from da4icl.methods.in_context import InContext
from da4icl.report.results import Results

NOT_IN_THE_MARGIN = {"name", "seeds", "calibrate", "temperature", "decode"}


class _Trio(NamedTuple):
    """The names of an anchored method and of its controls."""

    anchored: str
    plain: str  # the same prompts, with no edit
    control: str  # the same edit, without each demo's own vector


def _shows_its_margins(results: Results, method: InContext) -> bool:
    """Whether its predictions have the margins of one γ, as they were read. Calibration rescales several classes'."""
    return not method.needs.chooses_gamma and (results.target.is_binary or not method.calibrate)


def _is_plain_twin(results: Results, other: InContext, anchored: Anchored) -> bool:
    is_plain = not other.may_edit if isinstance(other, Anchored) else type(other) is InContext
    same_model = results.settings.model_of(other) == results.settings.model_of(anchored)
    return is_plain and same_model and (other.main_index, other.readout) == (anchored.main_index, anchored.readout)


def _controls(methods: Sequence[InContext], anchored: Anchored) -> Iterator[str]:
    """The names of the methods that differ from it only in their vectors, those with none first."""
    for vectors in ("none", "shuffled"):
        wanted = anchored.model_dump(exclude=NOT_IN_THE_MARGIN) | {"vectors": vectors}
        yield from (other.name for other in methods if other.model_dump(exclude=NOT_IN_THE_MARGIN) == wanted)


def _trio(results: Results) -> _Trio | None:
    """The first anchored method that has both controls. Those read by the labels come first, and then the lead."""
    methods = [method for method in results.settings.methods if isinstance(method, InContext)]
    methods = [method for method in methods if _shows_its_margins(results, method)]
    for method in sorted(methods, key=lambda method: (method.reads_states, method.name != results.lead)):
        if isinstance(method, Anchored) and method.may_edit and method.vectors == "own":
            plain = next((other.name for other in methods if _is_plain_twin(results, other, method)), None)
            control = next(_controls(methods, method), None)
            if plain and control:
                return _Trio(method.name, plain, control)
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
    moved = _size((anchored - plain).abs().mean())
    by_vectors = _size((anchored - control).abs().mean())
    return (
        f"Anchoring moved a query's margin by {moved} on average ({trio.anchored} against {trio.plain}), "
        f"and the task vectors account for {by_vectors} (against {trio.control})."
    )
