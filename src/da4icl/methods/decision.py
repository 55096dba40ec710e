"""A seed's answer, given a margin."""

import math

from da4icl.hashing import uniform


def says_positive(margin: float, temperature: float, seed: int, text: str, purpose: str = "answer") -> bool:
    """True with probability sigmoid(margin / temperature). Temperature 0 takes the sign."""
    if temperature == 0:
        return margin > 0
    return uniform(seed, purpose, text) < (1 + math.tanh(margin / temperature / 2)) / 2
