"""The plan while it is built."""

from collections.abc import Iterable

from da4icl.config.study import Settings
from da4icl.methods.base import Method
from da4icl.pipeline.plan.fingerprints import Fingerprints
from da4icl.pipeline.plan.node import Node
from da4icl.pipeline.storage.artifacts import Artifact

Origin = dict[str, list[Artifact]]  # by role, the artifacts that one method or job needs


class Graph:
    """Jobs, and what their keys are made from."""

    def __init__(self, settings: Settings, fingerprints: Fingerprints) -> None:
        self.settings = settings
        self.fingerprints = fingerprints
        self.nodes: dict[Artifact, Node] = {}  # parents come before their children

    def add(self, node: Node) -> Artifact:
        """Adds a job, unless one with its key is there already."""
        return self.nodes.setdefault(node.artifact, node).artifact

    def checksums(self, names: Iterable[str | None]) -> dict[str, str]:
        """The checksums of these files of the user's. None stands for no file."""
        return {name: self.fingerprints.files[name] for name in names if name}


def code_of(methods: Iterable[Method]) -> list[str]:
    """The modules of the methods' classes and their bases. Of a class from outside the package, only bases count."""
    modules = {kind.__module__ for method in methods for kind in type(method).__mro__}
    return sorted(module for module in modules if module.startswith("da4icl.methods."))


def in_role(origins: Iterable[Origin], role: str) -> list[Artifact]:
    """The artifacts that have this role in any of the origins, each once."""
    return list(dict.fromkeys(artifact for origin in origins for artifact in origin.get(role, ())))
