"""Finds the transcripts that share their text or their speaker, within a corpus and across corpora."""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from da4icl.corpus.record import id_key
from da4icl.corpus.words import spaced
from da4icl.settings import label_key

TranscriptRow = Mapping[str, Any]  # as `transcript_rows` gives it
Rows = Sequence[TranscriptRow]

# Everyone describes one scene, so strangers share many phrases; weighting by rarity keeps them apart.
SAME_TEXT = 0.58  # a cosine
BLOCK = 500  # texts compared at once, which bounds the memory


class Overlap(NamedTuple):
    """A query, and a support transcript that has its text or its speaker."""

    corpus: str
    id: str
    support_id: str
    reason: str  # text or participant
    similarity: float | None
    via: str  # the transcript that carries the identity over, if any


def person(row: TranscriptRow) -> tuple[str, str]:
    """A participant column names one person across corpora. A file name means something only in its own."""
    if row["named_participant"]:
        return "", id_key(row["participant"])
    return row["corpus"], label_key(row["participant"])


def _trigrams(text: str) -> list[str]:
    """The ends are padded, so that a text of one word has one."""
    words = ["", *re.findall(r"[\w']+", spaced(text.lower())), ""]
    return [" ".join(trigram) for trigram in zip(words, words[1:], words[2:], strict=False)]


def inverse_frequency(texts_with: NDArray[Any], texts: NDArray[Any] | int) -> NDArray[np.float64]:
    """The weight of each term for its rarity. One that no text has weighs the most."""
    return 1 + np.log((1 + texts) / (1 + texts_with))


def _vectors(rows: Rows) -> Any:
    """The texts' word trigrams, as sparse rows of unit length.

    These are the weights of TfidfVectorizer(sublinear_tf=True). Importing that would double the time of the job.
    """
    from scipy.sparse import csr_array

    columns: dict[str, int] = {}
    cells = [
        (number, columns.setdefault(trigram, len(columns)))
        for number, row in enumerate(rows)
        for trigram in _trigrams(row["text"])
    ]
    vectors = csr_array((np.ones(len(cells)), np.reshape(cells, (-1, 2)).T), shape=(len(rows), len(columns)))
    idf = inverse_frequency(np.bincount(vectors.indices), len(rows))
    vectors.data = (1 + np.log(vectors.data)) * idf[vectors.indices]
    vectors.data /= np.repeat(np.sqrt(vectors.power(2).sum(axis=1)), np.diff(vectors.indptr))
    return vectors


def _copies(vectors: Any, these: Sequence[int], those: Sequence[int]) -> Iterator[tuple[int, int, float]]:
    """Each pair of one of these texts and one of those that are nearly the same, with its cosine."""
    columns = vectors[those].T.tocsr()
    for first in range(0, len(these), BLOCK):
        cosines = (vectors[these[first : first + BLOCK]] @ columns).toarray()
        for row, column in np.argwhere(cosines >= SAME_TEXT):
            yield these[first + row], those[column], min(float(cosines[row, column]), 1.0)


def groups(rows: Rows) -> list[str]:
    """For each transcript of one corpus, an id that it shares with its near-copies and its speaker's other visits."""
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    if not rows:
        return []
    links = []
    first_of_participant: dict[str, int] = {}
    first_with_text: dict[str, int] = {}
    for number, row in enumerate(rows):
        links.append((number, first_of_participant.setdefault(label_key(row["participant"]), number)))
        links.append((number, first_with_text.setdefault(row["text"], number)))
    distinct = list(first_with_text.values())
    links += [(one, other) for one, other, _ in _copies(_vectors(rows), distinct, distinct)]
    graph = coo_array((np.ones(len(links)), np.transpose(links)), shape=(len(rows), len(rows)))
    _, components = connected_components(graph, directed=False)
    first_ids: dict[int, str] = {}
    return [first_ids.setdefault(component, row["id"]) for component, row in zip(components, rows, strict=True)]


def find_overlap(support: Rows, queries: Rows) -> list[Overlap]:
    """Every (query, support transcript) pair that is one text or one person.

    Identity spreads from each support transcript: to its copies, to their speakers' other visits, and on to the copies
    of those in further corpora.
    """
    if not support or not queries:
        return []
    rows = [*support, *queries]
    query_numbers = range(len(support), len(rows))
    visits = defaultdict(list)  # the queries of each person
    for number in query_numbers:
        visits[person(rows[number])].append(number)
    vectors = _vectors(rows)
    copies: dict[int, dict[int, float]] = defaultdict(dict)  # each text's among the queries of other corpora
    for corpus in {row["corpus"] for row in rows}:
        own = [number for number, row in enumerate(rows) if row["corpus"] == corpus]
        others = [number for number in query_numbers if rows[number]["corpus"] != corpus]
        for number, copy, cosine in _copies(vectors, own, others):
            copies[number][copy] = cosine

    pairs = []
    for origin, source in enumerate(support):
        queue = [origin]  # breadth first, so that `via` lies on a shortest way
        reached = {origin}
        for carrier in queue:
            via = "" if carrier == origin else f"{rows[carrier]['corpus']}/{rows[carrier]['id']}"
            for number in (*copies[carrier], *visits[person(rows[carrier])]):
                if number not in reached:
                    reached.add(number)
                    queue.append(number)
                    similarity = copies[origin].get(number)
                    reason = "text" if similarity else "participant"
                    query = rows[number]
                    pairs.append(Overlap(query["corpus"], query["id"], source["id"], reason, similarity, via))
    return sorted(pairs, key=lambda pair: (pair.corpus, pair.id, pair.support_id))
