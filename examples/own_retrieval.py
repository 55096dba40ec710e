"""Use it in a config as `retrieval: examples/own_retrieval.py:shared_words`."""

from collections.abc import Sequence

from da4icl.retrieval import Transcript


def shared_words(query: Transcript, support: Sequence[Transcript], pairs: int, seed: int) -> list[str]:
    """From each class, the transcripts with the most words in common with the query."""
    words = set(query.text.split())
    ranked = sorted(support, key=lambda demo: (-len(words & set(demo.text.split())), demo.id))
    labels = sorted({str(demo.label) for demo in support})
    classes = [[demo.id for demo in ranked if demo.label == label][:pairs] for label in labels]
    return [id_ for pair in zip(*classes, strict=True) for id_ in pair]
