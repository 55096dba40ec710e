"""Reads a file of settings more strictly than YAML does: no key twice, and no aliases without end."""

from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any

import yaml

from da4icl.errors import StudyError

MOST_VALUES = 100_000
FOUND = "# found by init"  # marks a guess, which a later key of the same name replaces
# Their values are matched with what files say, so they stay as typed. YAML would read 01 as 1, and no as false.
TEXT_KEYS = ("name", "aliases", "ignore_labels", "speaker", "gem")


def _as_typed(node: yaml.Node) -> yaml.Node:
    """A scalar, or each one in a list, as text. A null stays one."""
    if isinstance(node, yaml.SequenceNode):
        return yaml.SequenceNode(node.tag, list(map(_as_typed, node.value)), node.start_mark, node.end_mark)
    if isinstance(node, yaml.ScalarNode) and node.tag.endswith((":int", ":float", ":bool", ":timestamp")):
        return yaml.ScalarNode("tag:yaml.org,2002:str", node.value, node.start_mark, node.end_mark)
    return node


def _children(node: yaml.Node) -> Iterator[yaml.Node]:
    if isinstance(node, yaml.SequenceNode):
        yield from node.value
    elif isinstance(node, yaml.MappingNode):
        for key, value in node.value:
            yield key
            yield value


def _count_values(node: yaml.Node, most: int) -> int:
    """The values in a node with every alias written out. Counting stops once it is past `most`."""
    total = 1
    for child in _children(node):
        total += _count_values(child, most - total)
        if total > most:
            break
    return total


class _NoRepeats(yaml.SafeLoader):
    """YAML lets the later of two equal keys win in silence. Two blocks of one name, such as `prompt`, are joined."""

    def __init__(self, stream: IO[bytes]) -> None:
        self._guessed_lines = {number for number, line in enumerate(stream) if FOUND.encode() in line}
        stream.seek(0)
        super().__init__(stream)

    def construct_document(self, node: yaml.Node) -> Any:
        if _count_values(node, MOST_VALUES) > MOST_VALUES:
            raise ValueError(f"its aliases come to over {MOST_VALUES:,} values")
        return super().construct_document(node)

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        pairs: dict[str, tuple[yaml.Node, yaml.Node]] = {}
        for key, value in node.value:
            name = str(key.value)
            if name in pairs:
                earlier_key, earlier_value = pairs[name]
                if isinstance(earlier_value, yaml.MappingNode) and isinstance(value, yaml.MappingNode):
                    value = yaml.MappingNode(value.tag, earlier_value.value + value.value)
                elif earlier_key.start_mark.line not in self._guessed_lines:
                    raise yaml.MarkedYAMLError(problem=f"the key '{name}' stands twice", problem_mark=key.start_mark)
            pairs[name] = key, _as_typed(value) if name in TEXT_KEYS else value
        return super().construct_mapping(yaml.MappingNode(node.tag, list(pairs.values())), deep)


def read_yaml(path: Path) -> dict[str, Any]:
    """The mapping in a file of settings, which may be empty."""
    try:
        with path.open("rb") as file:
            config = yaml.load(file, _NoRepeats) or {}
    except yaml.YAMLError as error:
        raise StudyError(f"{path} is not valid YAML in UTF-8: {error}") from None
    except RecursionError:
        raise StudyError(f"{path} is nested too deeply, or an alias holds itself. Correct its brackets.") from None
    except ValueError as error:
        cause = str(error).partition(":")[0][:80]
        raise StudyError(f"{path} has a value that cannot be read: {cause}. Correct it.") from None
    if not isinstance(config, dict):
        raise StudyError(f"{path} should hold `key: value` lines.")
    return config
