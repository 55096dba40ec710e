"""One job of the plan, and the key that names its artifact."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

from da4icl.hashing import digest, source_digest
from da4icl.pipeline.stages import module_of
from da4icl.pipeline.storage.artifacts import Artifact

if TYPE_CHECKING:
    from da4icl.methods.needs import Work


def _word(text: object) -> str:
    """The text as a word that is safe in any path and any shell, without the _ that parts one word from the next."""
    return re.sub(r"[^A-Za-z0-9.+]+", "-", str(text))[:70].strip("-.") or "x"


@dataclass(frozen=True, eq=False)
class Node:
    """A job."""

    stage: str
    words: Mapping[str, object]  # the wildcards that a person reads
    params: Mapping[str, Any]
    parents: Mapping[str, Sequence[Artifact]]  # by role, which is their stage unless that has two roles
    files: Mapping[str, str] = field(default_factory=dict)  # checksums of the user's files that it reads
    modules: Sequence[str] = ()  # the code that it runs, besides its stage's
    # These change no result, and are not part of the key.
    loads_model: bool = False
    work: Sequence["Work"] = ()

    def current_code(self) -> str:
        """The digest of all the code that the job runs."""
        return source_digest(module_of(self.stage), *self.modules)

    @cached_property
    def described(self) -> dict[str, Any]:
        """All that decides the job's result, as JSON."""
        from pydantic_core import to_jsonable_python

        description = {"stage": self.stage, "params": self.params, "parents": self.parents, "files": self.files}
        return dict(to_jsonable_python(description | {"code": self.current_code()}))

    @cached_property
    def key(self) -> str:
        return digest(self.described)

    @cached_property
    def wildcards(self) -> dict[str, str]:
        """The values in its rule's paths: its words, and then its key."""
        return {name: _word(word) for name, word in self.words.items()} | {"key": self.key}

    @cached_property
    def artifact(self) -> Artifact:
        words = "_".join(map(_word, self.words.values()))
        return Artifact(self.stage, f"{words}-{self.key}" if words else self.key)

    @property
    def title(self) -> str:
        """The job's words, as logs and progress bars show them."""
        return " ".join(map(_word, self.words.values()))

    def for_script(self) -> "Node":
        """The same job with its params as JSON, so that unpickling it imports none of their classes."""
        node = replace(self, params=self.described["params"], work=())
        vars(node)["described"] = self.described
        return node
