"""Ids of transcripts and of participants, which a spreadsheet may have changed."""

from collections import defaultdict
from collections.abc import Sequence

from da4icl.corpus import layouts
from da4icl.corpus.record import Record, id_key
from da4icl.errors import some
from da4icl.findings import Findings


class RecordIndex:
    """Finds the records that an id in a table means."""

    def __init__(self, records: Sequence[Record], table_ids: Sequence[str]) -> None:
        self._by_id = {record.id: record for record in records}
        self._in_any_case = {record.id.casefold(): record for record in records}
        self._by_person = defaultdict(list)  # a layout's table may have one row for all of a person's tasks
        self._by_key = defaultdict(list)  # those that no row names exactly, so that 7 may stand for 007
        named_exactly = {id_.casefold() for id_ in table_ids}
        for record in records:
            if name := layouts.named(record.id):
                self._by_person[name.person.casefold()].append(record)
            if record.id.casefold() not in named_exactly:
                self._by_key[id_key(record.id)].append(record)

    def find(self, id_: str) -> list[Record]:
        """The record with this id, or else the only one with a like id, or else those of the person with this id."""
        if record := self._by_id.get(id_) or self._in_any_case.get(id_.casefold()):
            return [record]
        alike = self._by_key.get(id_key(id_), [])
        return alike if len(alike) == 1 else self._by_person.get(id_.casefold(), [])


def join_participants(name: str, records: Sequence[Record], findings: Findings) -> None:
    """Gives each participant one spelling, the longest, where the corpus has several such as 007 and 7."""
    spellings: dict[str, set[str]] = defaultdict(set)
    for record in records:
        if record.participant:
            spellings[id_key(record.participant)].add(record.participant)
    for record in records:
        if record.participant:
            record.participant = max(sorted(spellings[id_key(record.participant)]), key=len)
    if joined := [" and ".join(sorted(names)) for names in spellings.values() if len(names) > 1]:
        findings.note(
            f"{name}: participants who differ only in case, spacing or leading zeros are one person: {some(joined)}."
        )
