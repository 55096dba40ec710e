"""Word 1- and 2-gram TF-IDF with a linear model: the baseline that needs no language model."""

import hashlib
import secrets
from collections import Counter
from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from da4icl.corpus.words import spaced
from da4icl.forwards import score as score
from da4icl.methods.base import Arrays, Method, linear_model
from da4icl.methods.linear import linear_values, linear_weights
from da4icl.methods.task import Prepared, Task

SPLITS = "splits_characters"  # among an export's arrays. One in format 1 lacks it, and its Chinese terms are clauses.


def _vectorizer(splits_characters: bool = True) -> Any:
    from sklearn.feature_extraction.text import TfidfVectorizer

    def prepared(text: str) -> str:
        return spaced(text.lower()) if splits_characters else text.lower()

    # One-letter words count: "a", "i" and fragments are part of the signal.
    return TfidfVectorizer(preprocessor=prepared, ngram_range=(1, 2), token_pattern=r"\w[\w']*")


def _weights(task: Task) -> tuple[Any, Any]:
    words = _vectorizer()
    return words.fit_transform([t.text for t in task.support]), words.transform([t.text for t in task.queries])


def _hashed(terms: Iterable[str], salt: NDArray[np.uint8]) -> NDArray[np.uint64]:
    digests = (hashlib.blake2b(term.encode(), digest_size=8, key=salt.tobytes()).digest() for term in terms)
    return np.frombuffer(b"".join(digests), "<u8")


class Tfidf(Method):
    estimates_numbers = is_portable = True
    discloses = (
        "Each word and word pair of the support set is here as a salted hash, with its weight and its rarity. The salt "
        "is here too. So anyone who guesses a word, such as a name, can learn whether it was said, in how many "
        "transcripts, and which way it points. By chaining rare pairs, they could rebuild stretches of a transcript."
    )

    def description(self, is_number: bool) -> str:
        return f"{linear_model(is_number)} on TF-IDF weights of words and word pairs"

    def values(self, task: Task, prepared: Prepared) -> ArrayLike:
        return linear_values(task, _weights)

    def portable(self, task: Task, prepared: Prepared) -> Arrays:
        """In the order of the hashes, since the alphabet's would tell what each term begins with."""
        words, salt = _vectorizer(), np.frombuffer(secrets.token_bytes(16), np.uint8)
        weights, intercept = linear_weights(task, _weights, words.fit_transform([t.text for t in task.support]))
        order = (terms := _hashed(words.get_feature_names_out(), salt)).argsort()
        by_term = {"terms": terms[order], "idf": words.idf_[order], "weights": weights[order]}
        return by_term | {"salt": salt, "intercept": intercept, SPLITS: np.array(True)}

    def portable_values(self, task: Task, arrays: Arrays) -> ArrayLike:
        terms_of, rows = _vectorizer(SPLITS in arrays).build_analyzer(), []
        for query in task.queries:
            counts = Counter(terms_of(query.text))
            _, own, known = np.intersect1d(_hashed(counts, arrays["salt"]), arrays["terms"], return_indices=True)
            row = np.array(list(counts.values()))[own] * arrays["idf"][known]
            rows.append(row / (np.linalg.norm(row) or 1) @ arrays["weights"][known] + arrays["intercept"])
        return rows
