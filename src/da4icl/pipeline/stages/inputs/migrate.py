"""Takes over what an earlier release trained."""

from collections.abc import Sequence

from da4icl.pipeline.storage.artifacts import Artifact
from da4icl.pipeline.storage.facts import Facts
from da4icl.pipeline.storage.migration import adopt


def migrate(earlier: Sequence[Artifact]) -> Facts:
    """Puts the weights and margins of these artifacts in format 1 into the memo."""
    return {"adopted": adopt(earlier)}
