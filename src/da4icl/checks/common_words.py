"""The check for another task in an export, which holds no transcript to compare a new one with."""

import math
import secrets
from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from da4icl.checks.other_task import MOST_WORDS, PERCENTILE, Floats, Marks, SupportWords, idf
from da4icl.corpus.words import words_of
from da4icl.measures.single_words import FEWEST_SPEAKERS
from da4icl.methods.tfidf import salted_hashes


def _profile_likeness(has_word: NDArray[np.bool_], other_words: int, speakers: Floats, people: int) -> float:
    """The cosine between a text's set of words and the share of people who said each, both weighted by rarity."""
    common = np.where(speakers >= FEWEST_SPEAKERS, speakers, 0)
    weights = idf(common, people)
    profile = common / people * weights
    own_square = (weights[has_word] ** 2).sum() + other_words * idf(np.zeros(1), people)[0] ** 2
    return float(weights[has_word] @ profile[has_word] / max(math.sqrt(own_square * (profile @ profile)), 1e-12))


class CommonWords(NamedTuple):
    """The words that several people of a support set said, as salted hashes."""

    hashes: NDArray[np.uint64]  # of each word, sorted
    salt: NDArray[np.uint8]
    speakers: Floats  # how many people said each
    people: NDArray[np.int64]  # one number
    usual: Floats  # one number: the percentile of the support transcripts' own likeness

    @classmethod
    def of(cls, support: SupportWords) -> Self | None:
        """A support set's common words, unless it has too few people or words to tell what is usual."""
        said = support.said()
        speakers = said.sum(axis=0)
        is_common = speakers >= FEWEST_SPEAKERS
        if not support.is_enough or not is_common.any():
            return None
        own_likeness = [
            _profile_likeness(has_word, 0, speakers - said[person], support.people - 1)
            for person, has_word in support.texts_by_person()
        ]
        salt = np.frombuffer(secrets.token_bytes(16), np.uint8)
        hashes = salted_hashes(support.words, salt)[is_common]
        order = hashes.argsort()  # that of the alphabet would tell what each word begins with
        usual = np.percentile(own_likeness, PERCENTILE)
        return cls(hashes[order], salt, speakers[is_common][order], np.array(support.people), np.array(usual))

    def marks(self, texts: Sequence[str]) -> Marks:
        """Which of these texts lie below the support set's own percentile."""
        people = int(self.people)
        likeness = []
        for text in texts:
            words = set(words_of(text)[:MOST_WORDS])
            has_word = np.isin(self.hashes, salted_hashes(words, self.salt))
            likeness.append(_profile_likeness(has_word, len(words) - int(has_word.sum()), self.speakers, people))
        return Marks.of(np.array(likeness), float(self.usual), people)
