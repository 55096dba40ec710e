"""Takes over what an earlier release trained."""

from collections.abc import Sequence

from da4icl.pipeline.storage.artifacts import Artifact, Facts
from da4icl.pipeline.storage.migration import adopt


def migrate(earlier: Sequence[Artifact]) -> Facts:
    return {"adopted": adopt(earlier)}
