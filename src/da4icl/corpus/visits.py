"""The order in time of a corpus's visits. A wrong guess would turn a decline into a recovery, so none is made."""

import re

from da4icl.corpus.overlap import Rows, TranscriptRow
from da4icl.corpus.people import VISIT_IN_ID

_FIRST = re.compile(r"baseline|bl|pre|pretest|initial|entry|enrol+ment")
_SCREENING = re.compile(r"screening|sc")
_NUMBER = re.compile(r"\d+(?:[.,]\d\d?(?!\d))?")
_YEAR_FIRST = re.compile(r"\d{4}[-/]\d\d?(?!\d).*")


def _name(row: TranscriptRow) -> str:
    """The transcript's visit as it is written, in its column or else in its id. It is empty if neither names one."""
    if row["visit"]:
        return str(row["visit"]).strip().casefold()
    # A bare number or letter at the end of an id may as well count the pictures of one sitting.
    in_id = VISIT_IN_ID.search(row["id"].casefold())
    return in_id[0] if in_id and re.search(r"[a-z]\W?\d|[a-z]{2}", in_id[0]) else ""


def _sort_key(name: str) -> tuple[str, tuple[float, ...]] | None:
    """A name's form, such as "month #", and its place among those of that form. Day and month could be swapped."""
    if _YEAR_FIRST.fullmatch(name):
        return "date", tuple(map(float, re.findall(r"\d+", name)))
    name = re.sub(r"_arm_\d+$", "", name)  # REDCap's events
    words = re.sub(r"[\W\d_]", "", name)
    if _SCREENING.fullmatch(words):
        return "", (-2,)
    if _FIRST.fullmatch(words):
        return "", (-1,)
    numbers = [float(number.replace(",", ".")) for number in _NUMBER.findall(name)]
    return (f"{words.removesuffix('s')} #", tuple(numbers) or (0,)) if len(numbers) < 2 else None


def visit_order(rows: Rows) -> dict[str, int]:
    """By id, a number that rises with time, for one corpus's transcripts that name their visit.

    It is empty unless all visits after the baseline are named alike, as in 1, 2, 3 or "month 6", "month 12".
    """
    names = {row["id"]: name for row in rows if (name := _name(row))}
    keys = {id_: key for id_, name in names.items() if (key := _sort_key(name))}
    if len(keys) < len(names) or len({form for form, _ in keys.values()} - {""}) > 1:
        return {}
    places = {place: number for number, place in enumerate(sorted({place for _, place in keys.values()}))}
    return {id_: places[place] for id_, (_, place) in keys.items()}
