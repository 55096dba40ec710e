"""Finds the queries whose text, or whose speaker, is also in the support set."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from da4icl.corpus.record import id_key
from da4icl.corpus.words import spaced
from da4icl.settings import label_key

# Everyone describes one scene, so strangers share many phrases; weighting by rarity keeps them apart.
SAME_TEXT = 0.58
COMMON_PART = 0.35  # it adds at most this to a cosine
BLOCK = 500  # rows compared at once
MOST_DENSE = 4_000_000  # weights, up to which a dense comparison takes less time than importing SciPy


class Entry(NamedTuple):
    """A transcript, with what can show whose it is."""

    corpus: str
    id: str
    text: str
    participant: str
    named_participant: bool

    @classmethod
    def of(cls, row: Mapping[str, Any]) -> "Entry":
        """The entry of a transcript's stored row."""
        return cls(*(row[name] for name in cls._fields))

    @property
    def person(self) -> tuple[str, str]:
        """A participant column names one person across corpora. A file name means something only in its own."""
        return ("", id_key(self.participant)) if self.named_participant else (self.corpus, label_key(self.participant))


class Overlap(NamedTuple):
    """A query, and a support transcript that has its text or its speaker."""

    corpus: str
    id: str
    support_id: str
    reason: str  # text or participant
    similarity: float | None
    via: str  # the transcript that carries the identity over, if any


class _Copy(NamedTuple):
    """Two texts that are nearly the same, by their numbers."""

    row: int
    column: int
    cosine: float


def _rare_parts(vectors: Any) -> Any:
    """Each row without its commonest trigrams, as many as have a norm of COMMON_PART."""
    rare = vectors.tocsr(copy=True)
    texts_with = np.bincount(rare.indices)
    for first, end in pairwise(rare.indptr):
        commonest_first = first + np.argsort(-texts_with[rare.indices[first:end]], kind="stable")
        is_common = np.square(rare.data[commonest_first]).cumsum() <= COMMON_PART**2
        rare.data[commonest_first[is_common]] = 0
    rare.eliminate_zeros()
    return rare


class _Trigrams:
    """Texts as their IDF-weighted word trigrams. The ends are padded, so that a text of one word has some."""

    def __init__(self, texts: Sequence[str]) -> None:
        numbers: dict[tuple[str, ...], int] = {}  # of each trigram
        counts: list[int] = []
        # A sparse matrix with a row for each text, as SciPy's CSR holds it.
        self._indices: list[int] = []
        self._row_ends = [0]
        for text in texts:
            words = ["", *re.findall(r"[\w']+", spaced(text)), ""]
            trigrams = Counter(zip(words, words[1:], words[2:], strict=False))
            self._indices += [numbers.setdefault(trigram, len(numbers)) for trigram in trigrams]
            counts += trigrams.values()
            self._row_ends.append(len(self._indices))
        idf = 1 + np.log((1 + len(texts)) / (1 + np.bincount(self._indices)))
        self._weights = (1 + np.log(counts)) * idf[self._indices]
        self._shape = len(texts), len(numbers)

    @cached_property
    def _unit_rows(self) -> Any:
        from scipy import sparse

        matrix = sparse.csr_array((self._weights, self._indices, self._row_ends), shape=self._shape)
        return sparse.diags_array(1 / np.sqrt(matrix.multiply(matrix).sum(axis=1))) @ matrix

    def _may_have_copies(self, rows: Sequence[int], columns: Sequence[int]) -> bool:
        """Most small corpora have none, and NumPy alone can show that."""
        texts, trigrams = self._shape
        if texts * max(texts, trigrams) > MOST_DENSE:
            return True
        matrix = np.zeros(self._shape)
        matrix[np.repeat(np.arange(texts), np.diff(self._row_ends)), self._indices] = self._weights
        norms = np.linalg.norm(matrix, axis=1)
        # A trigram that only one text has adds to no product.
        shared = matrix[:, np.bincount(self._indices) > 1]
        products = shared @ shared.T
        np.fill_diagonal(products, 0)
        is_near = products > (SAME_TEXT - 1e-6) * np.outer(norms, norms)
        return bool(is_near[np.ix_(rows, columns)].any())

    def copies(self, rows: Sequence[int], columns: Sequence[int]) -> Iterator[_Copy]:
        """The near-copies among the pairs of these texts and those. A text may or may not be paired with itself.

        All share the common trigrams, so only pairs that share enough rare ones are compared in full.
        """
        if not columns or not self._may_have_copies(rows, columns):
            return
        rare_columns = _rare_parts(self._unit_rows[list(columns)]).T.tocsr()
        for first in range(0, len(rows), BLOCK):
            block = np.array(rows[first : first + BLOCK])
            shared = (self._unit_rows[block] @ rare_columns).tocoo()
            is_near = shared.data >= SAME_TEXT - COMMON_PART - 1e-9
            yield from self._compare(block[shared.row[is_near]], np.asarray(columns)[shared.col[is_near]])

    def _compare(self, rows: np.ndarray, columns: np.ndarray) -> Iterator[_Copy]:
        """The near-copies among pairs: the first row with the first column, and so on."""
        for start in range(0, len(rows), 10 * BLOCK):
            batch = slice(start, start + 10 * BLOCK)
            cosines = self._unit_rows[rows[batch]].multiply(self._unit_rows[columns[batch]]).sum(axis=1)
            for pair in np.flatnonzero(cosines >= SAME_TEXT):
                yield _Copy(int(rows[start + pair]), int(columns[start + pair]), min(float(cosines[pair]), 1.0))


class _DisjointSets:
    """The numbers below `size`, in sets that can be joined. A set is known by its least member."""

    def __init__(self, size: int) -> None:
        self._parents = list(range(size))

    def least(self, member: int) -> int:
        parents = self._parents
        while parents[member] != member:
            parents[member] = parents[parents[member]]  # which shortens the way for the next time
            member = parents[member]
        return member

    def join(self, one: int, other: int) -> None:
        lower, higher = sorted((self.least(one), self.least(other)))
        self._parents[higher] = lower


def groups(entries: Sequence[Entry]) -> list[str]:
    """For each transcript of one corpus, a name that it shares with its near-copies and its speaker's other visits."""
    if not entries:
        return []
    sets = _DisjointSets(len(entries))
    first_of_participant: dict[str, int] = {}
    first_with_text: dict[str, int] = {}
    for number, entry in enumerate(entries):
        sets.join(number, first_of_participant.setdefault(label_key(entry.participant), number))
        sets.join(number, first_with_text.setdefault(entry.text, number))
    distinct = list(first_with_text.values())
    for copy in _Trigrams([entry.text for entry in entries]).copies(distinct, distinct):
        sets.join(copy.row, copy.column)
    return [entries[sets.least(number)].id for number in range(len(entries))]


class _Links:
    """Which transcripts are tied by their text or their speaker. They go by number, with the support set first."""

    def __init__(self, support: Sequence[Entry], queries: Sequence[Entry]) -> None:
        self.entries = [*support, *queries]
        self.cosines: dict[int, dict[int, float]] = defaultdict(dict)  # with its copies among other corpora's queries
        self._queries = range(len(support), len(self.entries))
        self._visits = defaultdict(list)  # of each person
        for number, entry in enumerate(self.entries):
            self._visits[entry.person].append(number)

        # Copies are sought only for transcripts that can be reached from the support set.
        trigrams = _Trigrams([entry.text for entry in self.entries])
        frontier = list(range(len(support)))
        reached = set(frontier)
        while frontier:
            self._find_copies(frontier, trigrams)
            neighbours = {other for number in frontier for other in self._neighbours(number)}
            frontier = sorted(neighbours - reached)
            reached |= neighbours

    def _find_copies(self, numbers: Sequence[int], trigrams: _Trigrams) -> None:
        for corpus in {self.entries[number].corpus for number in numbers}:
            rows = [number for number in numbers if self.entries[number].corpus == corpus]
            columns = [number for number in self._queries if self.entries[number].corpus != corpus]
            for copy in trigrams.copies(rows, columns):
                self.cosines[copy.row][copy.column] = copy.cosine

    def _neighbours(self, number: int) -> list[int]:
        return [*self.cosines[number], *self._visits[self.entries[number].person]]

    def queries_tied_to(self, origin: int) -> dict[int, int]:
        """The queries that a support transcript leads to, each with the transcript before it on the shortest way."""
        came_from: dict[int, int] = {}
        queue = [origin]
        for number in queue:
            for other in self._neighbours(number):
                if other in self._queries and other not in came_from:
                    came_from[other] = number
                    queue.append(other)
        return came_from


def find_overlap(support: Sequence[Entry], queries: Sequence[Entry]) -> list[Overlap]:
    """Every (query, support transcript) pair that is one text or one person.

    Identity spreads from each support transcript: to its copies, to their speakers' other visits, and on to the copies
    of those in further corpora.
    """
    if not support or not queries:
        return []
    links = _Links(support, queries)
    pairs = []
    for origin, source in enumerate(support):
        for number, before in links.queries_tied_to(origin).items():
            query = links.entries[number]
            carrier = links.entries[before]
            cosine = links.cosines[origin].get(number)
            via = "" if carrier is source else f"{carrier.corpus}/{carrier.id}"
            pairs.append(Overlap(query.corpus, query.id, source.id, "text" if cosine else "participant", cosine, via))
    return sorted(pairs, key=lambda pair: (pair.corpus, pair.id, pair.support_id))
