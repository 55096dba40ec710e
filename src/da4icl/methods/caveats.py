"""What every output must say of some methods. It goes by their settings, which the record of a run has too."""

from collections import defaultdict

from da4icl.methods.base import Method
from da4icl.methods.task_vector import TaskVector

# A word that stands after a method's name wherever a person reads it, and the rest of a sentence that explains it.
MARKS = {
    "our readout": "reads the model's states: that readout is ours, not the paper's.",
    "reconstruction": (
        "is a reconstruction of SPZ from its abstract and one figure. It may differ from its authors' system."
    ),
}
IGNORES_THE_QUERY = (
    "overwrites the arrow's last state with a vector that no query affects, so a margin read there is one number for "
    "all the queries of a seed and fold."
)


def mark_of(method: Method) -> str:
    """The method's key in `MARKS`. It is empty if none is due."""
    if method.use == "spz":
        return "reconstruction"
    return "our readout" if method.model_dump().get("readout") == "states" else ""


def _ignores_the_query(method: Method) -> bool:
    if not isinstance(method, TaskVector) or (method.strength, method.layer) != (1, "last"):
        return False
    return all(index.serves_every_query for index in method.needs.indexes)


def caveats_of(*methods: Method) -> list[str]:
    """What every output that names these methods must say. What holds for several of them is said once."""
    subjects: dict[str, list[str]] = defaultdict(list)  # by the rest of their sentence
    for method in methods:
        for part in method.parts:
            name = part.name if part is method else f"{part.name}, in {method.name},"
            if _ignores_the_query(part):
                subjects[IGNORES_THE_QUERY].append(name)
            if mark := mark_of(part):
                subjects[MARKS[mark]].append(name)
    caveats = []
    for rest, names in subjects.items():
        first, *others = dict.fromkeys(names)
        likewise = f" The same holds for {', '.join(name.rstrip(',') for name in others)}." if others else ""
        caveats.append(f"{first} {rest}{likewise}")
    return caveats
