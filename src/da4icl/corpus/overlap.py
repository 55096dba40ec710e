"""Finds the queries whose text, or whose speaker, is also in the support set."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from da4icl.corpus.words import spaced
from da4icl.settings import label_key

# Everyone describes one scene, so strangers share many phrases; weighting by rarity keeps them apart.
SAME_TEXT = 0.58
COMMON_PART = 0.35  # it adds at most this to a cosine
BLOCK = 500  # rows compared at once


class Entry(NamedTuple):
    corpus: str
    id: str
    text: str
    participant: str
    named_participant: bool

    @classmethod
    def of(cls, row: Mapping[str, Any]) -> "Entry":
        return cls(*(row[name] for name in cls._fields))

    @property
    def person(self) -> tuple[str, str]:
        """A participant column names one person across corpora. A file name means something only in its own."""
        return "" if self.named_participant else self.corpus, label_key(self.participant)


class Overlap(NamedTuple):
    corpus: str
    id: str
    support_id: str
    reason: str  # text or participant
    similarity: float | None
    via: str  # the transcript that carries the identity over, if any


def _trigram_vectors(texts: Sequence[str]) -> Any:
    """Unit rows of IDF-weighted word trigrams. The ends are padded, so that a text of one word has some."""
    columns: dict[tuple[str, ...], int] = {}
    indices, counts, ends = list[int](), list[int](), [0]
    for text in texts:
        words = ["", *re.findall(r"[\w']+", spaced(text)), ""]
        trigrams = Counter(zip(words, words[1:], words[2:], strict=False))
        indices += [columns.setdefault(trigram, len(columns)) for trigram in trigrams]
        counts += trigrams.values()
        ends.append(len(indices))
    idf = 1 + np.log((1 + len(texts)) / (1 + np.bincount(indices)))
    matrix = sparse.csr_array(((1 + np.log(counts)) * idf[indices], indices, ends), shape=(len(texts), len(columns)))
    return sparse.diags_array(1 / np.sqrt(matrix.multiply(matrix).sum(axis=1))) @ matrix


def _rare_parts(vectors: Any) -> Any:
    """Each row without its commonest trigrams, as many as have a norm of COMMON_PART."""
    rare, users = vectors.tocsr(copy=True), np.bincount(vectors.tocsr().indices)
    for first, end in pairwise(rare.indptr):
        order = first + np.argsort(-users[rare.indices[first:end]], kind="stable")
        rare.data[order[np.square(rare.data[order]).cumsum() <= COMMON_PART**2]] = 0
    rare.eliminate_zeros()
    return rare


def _copies(vectors: Any, rows: Sequence[int], columns: Sequence[int]) -> Iterator[tuple[int, int, float]]:
    """All share the common trigrams, so only pairs that share enough rare ones are compared in full."""
    others = _rare_parts(vectors[list(columns)]).T.tocsr() if columns else None
    for first in range(0, len(rows) if columns else 0, BLOCK):
        block = np.array(rows[first : first + BLOCK])
        shared = (vectors[block] @ others).tocoo()
        near = shared.data >= SAME_TEXT - COMMON_PART - 1e-9
        ours, theirs = block[shared.row[near]], np.asarray(columns)[shared.col[near]]
        for start in range(0, len(ours), 10 * BLOCK):
            a, b = ours[start : start + 10 * BLOCK], theirs[start : start + 10 * BLOCK]
            cosines = vectors[a].multiply(vectors[b]).sum(axis=1)
            for at in np.flatnonzero(cosines >= SAME_TEXT):
                yield int(a[at]), int(b[at]), min(float(cosines[at]), 1.0)


def groups(entries: Sequence[Entry]) -> list[str]:
    """For each transcript of one corpus, a name that it shares with its near-copies and its speaker's other visits."""
    from scipy.cluster.hierarchy import DisjointSet

    everyone = range(len(entries))
    sets, first, written = DisjointSet(everyone), dict[str, int](), dict[str, int]()
    for number, entry in enumerate(entries):
        sets.merge(number, first.setdefault(label_key(entry.participant), number))
        sets.merge(number, written.setdefault(entry.text, number))
    distinct = list(written.values())
    for a, b, _ in _copies(_trigram_vectors([e.text for e in entries]), distinct, distinct) if entries else ():
        sets.merge(a, b)
    names = {sets[min(members)]: entries[min(members)].id for members in sets.subsets()}
    return [names[sets[number]] for number in everyone]


def find_overlap(support: Sequence[Entry], queries: Sequence[Entry]) -> list[Overlap]:
    """Every (query, support transcript) pair that is one text or one person.

    Identity spreads from each support transcript: to its copies, to their speakers' other visits, and on to the copies
    of those in further corpora.
    """
    if not support or not queries:
        return []
    entries = [*support, *queries]
    vectors = _trigram_vectors([entry.text for entry in entries])
    visits = defaultdict(list)
    for number, entry in enumerate(entries):
        visits[entry.person].append(number)

    copies: dict[int, dict[int, float]] = defaultdict(dict)
    reached, frontier = set(range(len(support))), list(range(len(support)))
    while frontier:
        for corpus in {entries[number].corpus for number in frontier}:
            rows = [number for number in frontier if entries[number].corpus == corpus]
            columns = [n for n in range(len(support), len(entries)) if entries[n].corpus != corpus]
            for row, column, similarity in _copies(vectors, rows, columns):
                copies[row][column] = similarity
        found = {other for number in frontier for other in (*copies[number], *visits[entries[number].person])}
        frontier = sorted(found - reached)
        reached |= found

    pairs = []
    for origin, source in enumerate(support):
        came_from, queue = {origin: origin}, [origin]
        for number in queue:
            for other in (*copies[number], *visits[entries[number].person]):
                if other not in came_from and other >= len(support):
                    came_from[other] = number
                    queue.append(other)
        for number in queue[1:]:
            query, step, cosine = entries[number], entries[came_from[number]], copies[origin].get(number)
            via = "" if step is source else f"{step.corpus}/{step.id}"
            pairs.append(Overlap(query.corpus, query.id, source.id, "text" if cosine else "participant", cosine, via))
    return sorted(pairs, key=lambda pair: pair[:3])
