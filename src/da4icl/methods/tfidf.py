"""Word 1- and 2-gram TF-IDF with a linear model: the baseline that needs no language model."""

import hashlib
import secrets
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from da4icl.corpus.words import spaced
from da4icl.measures.effects import FEWEST_SPEAKERS
from da4icl.methods.base import Portable
from da4icl.methods.linear import linear_values, linear_weights
from da4icl.methods.task import Arrays, Prepared, Task
from da4icl.retrieval import Transcript
from da4icl.settings.types import Positive
from da4icl.target import Target

SPLITS = "splits_characters"  # among an export's arrays. One in format 1 lacks it, and its Chinese terms are clauses.


def _vectorizer(splits_characters: bool = True) -> Any:
    from sklearn.feature_extraction.text import TfidfVectorizer

    def prepared(text: str) -> str:
        return spaced(text.lower()) if splits_characters else text.lower()

    # One-letter words count: "a", "i" and fragments are part of the signal.
    return TfidfVectorizer(preprocessor=prepared, ngram_range=(1, 2), token_pattern=r"\w[\w']*")


def _shared_terms(support: Sequence[Transcript], people: int) -> list[str]:
    """The terms that at least so many people said. One person's visits, and near-copies of them, count once."""
    terms_of = _vectorizer().build_analyzer()
    speakers = defaultdict(set)
    for transcript in support:
        for term in terms_of(transcript.text):
            speakers[term].add(transcript.group or transcript.id)
    return sorted(term for term, who in speakers.items() if len(who) >= people)


def salted_hashes(terms: Iterable[str], salt: NDArray[np.uint8]) -> NDArray[np.uint64]:
    """A hash of each term, which an export holds in its place."""
    digests = (hashlib.blake2b(term.encode(), digest_size=8, key=salt.tobytes()).digest() for term in terms)
    return np.frombuffer(b"".join(digests), "<u8")


class Tfidf(Portable):
    """A linear model on the counts of words and word pairs, weighted by their rarity (TF-IDF)."""

    discloses = (
        f"Each word and word pair that at least {FEWEST_SPEAKERS} people said is here as a salted hash, with its "
        "weight and its rarity. The salt is here too, so anyone who guesses such a term can learn in how many "
        "texts it stands, and which way it points. Of rarer terms there is nothing."
    )

    min_people: Positive = 1
    """Uses only the terms that at least this many people in the training set said. An export needs 5 or more."""

    def description(self, target: Target) -> str:
        common = f"the words and word pairs that at least {self.min_people} people said"
        terms = common if self.min_people > 1 else "all words and word pairs"
        return f"{target.linear_model} on TF-IDF weights of {terms}"

    def _fit_vectorizer(self, support: Sequence[Transcript]) -> tuple[Any, Any]:
        """The fitted vectorizer, and the support set's rows."""
        vectorizer = _vectorizer()
        if self.min_people > 1:
            # scikit-learn refuses an empty vocabulary. No text has the empty term, so all then get one score.
            vectorizer.set_params(vocabulary=_shared_terms(support, self.min_people) or [""])
        return vectorizer, vectorizer.fit_transform([transcript.text for transcript in support])

    def _features(self, task: Task) -> tuple[Any, Any]:
        vectorizer, rows = self._fit_vectorizer(task.support)
        return rows, vectorizer.transform([query.text for query in task.queries])

    def values(self, task: Task, prepared: Prepared) -> ArrayLike:
        return linear_values(task, self._features)

    def learned(self, task: Task, prepared: Prepared) -> Arrays:
        vectorizer, rows = self._fit_vectorizer(task.support)
        weights, intercept = linear_weights(task, self._features, rows)
        salt = np.frombuffer(secrets.token_bytes(16), np.uint8)
        terms = salted_hashes(vectorizer.get_feature_names_out(), salt)
        order = terms.argsort()  # that of the alphabet would tell what each term begins with
        by_term = {"terms": terms[order], "idf": vectorizer.idf_[order], "weights": weights[order]}
        return by_term | {"salt": salt, "intercept": intercept, SPLITS: np.array(True)}

    def values_from(self, task: Task, learned: Arrays) -> ArrayLike:
        terms_of = _vectorizer(SPLITS in learned).build_analyzer()
        values = []
        for query in task.queries:
            counts = Counter(terms_of(query.text))
            terms = salted_hashes(counts, learned["salt"])
            _, in_query, in_export = np.intersect1d(terms, learned["terms"], return_indices=True)
            in_export = in_export[in_query.argsort()]  # in the text's order, so that the salt moves no digit
            row = np.array(list(counts.values()))[np.sort(in_query)] * learned["idf"][in_export]
            values.append(row / (np.linalg.norm(row) or 1) @ learned["weights"][in_export] + learned["intercept"])
        return values
