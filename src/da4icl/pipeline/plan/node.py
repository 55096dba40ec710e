"""One job of the plan, and the key that names its artifact."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from pydantic_core import to_jsonable_python

from da4icl.hashing import digest, source_digest
from da4icl.methods.needs import Work
from da4icl.pipeline.storage.artifacts import Artifact


def _word(text: object) -> str:
    """Safe in any path and any shell, and without the _ that parts one word from the next."""
    return re.sub(r"[^A-Za-z0-9.+]+", "-", str(text))[:70].strip("-.") or "x"


@dataclass(frozen=True, eq=False)
class Node:
    stage: str
    words: Mapping[str, object]  # the wildcards that a person reads
    params: Mapping[str, Any]
    parents: Mapping[str, Sequence[Artifact]]  # by their stage, or by role where a stage has two
    files: Mapping[str, str] = field(default_factory=dict)  # checksums of the user's files that it reads
    modules: Sequence[str] = ()  # the code that it runs, besides its stage's
    # These change no result, and are not part of the key.
    loads_model: bool = False
    work: Sequence[Work] = ()

    def current_code(self) -> str:
        return source_digest(f"da4icl.pipeline.stages.{self.stage}", *self.modules)

    @cached_property
    def described(self) -> dict[str, Any]:
        """All that decides its result."""
        given = {"stage": self.stage, "params": self.params, "parents": self.parents, "files": self.files}
        return dict(to_jsonable_python(given | {"code": self.current_code()}))

    @cached_property
    def wildcards(self) -> dict[str, str]:
        return {name: _word(word) for name, word in self.words.items()} | {"key": digest(self.described)}

    @cached_property
    def artifact(self) -> Artifact:
        *words, key = self.wildcards.values()
        return Artifact(self.stage, "-".join(filter(None, ["_".join(words), key])))

    @property
    def title(self) -> str:
        return " ".join(list(self.wildcards.values())[:-1])
