"""The order in time of a corpus's visits. A wrong guess would turn a decline into a recovery, so none is made."""

import math
import re

from da4icl.corpus.overlap import Rows, TranscriptRow
from da4icl.corpus.people import VISIT_IN_ID

Place = tuple[str, tuple[float, ...]]  # a name's form, such as "month #", and its place among the names of that form

# The names that need no number. Those without a form come before all others.
_NAMED: dict[str, Place] = {
    "screening|sc": ("", (-math.inf, 0)),
    "baseline|bl|pre|pretest|initial|entry|enroll?ment": ("", (-math.inf, 1)),
    "followup|fu": ("followup #", (0,)),
    "post|posttest|retest": ("post #", (0,)),
}
# One number among words. 1.10 and 03.25 may be anything, so only halves have decimals.
_NUMBERED = re.compile(r"(\D*?)((?:(?<!\S)-)?\d+(?:[.,][05])?)(\D*)")
_MAY_BE_NEGATIVE = re.compile(r"(t|d|day)-\d+")
_YEAR_FIRST = re.compile(r"\d{4}[-/]\d\d?(?!\d).*")


def _name(row: TranscriptRow) -> str:
    """The transcript's visit as it is written, in its column or else in its id. It is empty if neither names one."""
    if row["visit"]:
        return re.sub(r"_arm_\d+$", "", str(row["visit"]).strip().casefold().replace("−", "-"))  # REDCap adds an arm
    # A bare number or letter at the end of an id may as well count the pictures of one sitting.
    in_id = VISIT_IN_ID.search(row["id"].casefold())
    return in_id[0] if in_id and re.search(r"[a-z]\W?\d|[a-z]{2}", in_id[0]) else ""


def _letters(text: str) -> str:
    return re.sub(r"[\W_]", "", text)


def _place(name: str) -> Place | None:
    if _YEAR_FIRST.fullmatch(name):
        return "date", tuple(map(float, re.findall(r"\d+", name)))
    if (numbered := _NUMBERED.fullmatch(name)) and not _MAY_BE_NEGATIVE.fullmatch(name):
        before, number, after = numbered.groups()
        return f"{_letters(before + after).removesuffix('s')} #", (float(number.replace(",", ".")),)
    return next((place for words, place in _NAMED.items() if re.fullmatch(words, _letters(name))), None)


def visit_order(rows: Rows) -> dict[str, int]:
    """By id, a number that rises with time, for each participant of one corpus whose visits are all named.

    It is empty unless all visits after the baseline are named alike, as in 1, 2, 3 or "month 6", "month 12".
    """
    unnamed = {row["participant"] for row in rows if not _name(row)}
    names = {row["id"]: _name(row) for row in rows if row["participant"] not in unnamed}
    places = {id_: place for id_, name in names.items() if (place := _place(name))}
    forms = {form for form, _ in places.values()}
    may_precede_baseline = "" in forms and any(form and numbers[0] < 0 for form, numbers in places.values())
    if len(places) < len(names) or len(forms - {""}) > 1 or may_precede_baseline:
        return {}
    ranks = {numbers: rank for rank, numbers in enumerate(sorted({numbers for _, numbers in places.values()}))}
    return {id_: ranks[numbers] for id_, (_, numbers) in places.items()}


def visit_orders(rows: Rows) -> dict[tuple[str, str], int]:
    """By corpus and id, the `visit_order` of each corpus, since each may name its visits in its own way."""
    orders: dict[tuple[str, str], int] = {}
    for corpus in {row["corpus"] for row in rows}:
        order = visit_order([row for row in rows if row["corpus"] == corpus])
        orders |= {(corpus, id_): place for id_, place in order.items()}
    return orders
