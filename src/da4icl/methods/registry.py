"""Every method by its name in the config, and what every output must say of some of them."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any

from da4icl.measures.effects import FEWEST_SPEAKERS
from da4icl.methods import (
    anchored,
    baselines,
    bert,
    blend,
    delta_knn,
    ensemble,
    exported,
    imported,
    in_context,
    lora,
    measures,
    probe,
    task_vector,
    tfidf,
)
from da4icl.methods.base import Method
from da4icl.methods.task_vector import TaskVector

# For each name: its class, and the settings that make it that method.
METHODS: dict[str, tuple[type[Method], dict[str, Any]]] = {
    "da4icl": (anchored.Anchored, {}),
    "icl-zero": (in_context.InContext, {"pairs": 0}),
    "icl-random": (in_context.InContext, {"retrieval": "random"}),
    "icl-semantic": (in_context.InContext, {"retrieval": "semantic"}),
    "icl-dcr": (in_context.InContext, {"retrieval": "dcr"}),
    "icl-ensemble": (ensemble.Ensemble, {}),
    "tv-add": (task_vector.TaskVector, {"strength": task_vector.STRENGTHS["tv-add"]}),
    "tv-replace": (task_vector.TaskVector, {"strength": task_vector.STRENGTHS["tv-replace"]}),
    "bert-cls": (bert.Bert, {}),
    "bert-pool": (bert.Bert, {}),
    "lora-cls": (lora.Lora, {}),
    "lora-gen": (lora.LoraGenerative, {}),
    "tfidf": (tfidf.Tfidf, {}),
    "imported": (imported.Imported, {}),
    "exported": (exported.Exported, exported.FIXED),
    "probe": (probe.Probe, {}),
    "blend": (blend.Blend, {}),
    "delta-knn": (delta_knn.DeltaKnn, {"pairs": 2}),
    "covariates": (baselines.Covariates, {}),
    "length": (baselines.Length, {}),
    "measures": (measures.Measures, {}),
    "spz": (bert.Spz, {}),
    "recipe": (blend.Blend, {"of": [{"use": "probe"}, {"use": "tfidf", "min_people": FEWEST_SPEAKERS}]}),
}


def method_from(values: dict[str, Any]) -> Method:
    """A built-in method from its settings, as `model_dump` gives them. It never loads a user's file."""
    return METHODS[values["use"]][0].model_validate(values)


blend.Blend.read_part = method_from


def _caveats(method: Method) -> Iterator[str]:
    """The sentences that are due about one part of a method, without their subject."""
    replaces_the_last = isinstance(method, TaskVector) and (method.strength, method.layer) == (1, "last")
    if replaces_the_last and all(index.serves_every_query for index in method.needs.indexes):
        yield (
            "overwrites the arrow's last state with a vector that no query affects, so a margin read there is one "
            "number for all the queries of a seed and fold."
        )
    if method.use == "spz":
        yield "is a reconstruction of SPZ from its abstract and one figure. It may differ from its authors' system."
    if method.model_dump().get("readout") == "states":  # also for a user's method that is known only by its record
        yield "reads the model's hidden states: that readout is ours, not the paper's."


def caveats_of(*methods: Method) -> list[str]:
    """What every output that names these methods must say. What holds for several of them is said once."""
    subjects: dict[str, list[str]] = defaultdict(list)  # by the rest of their sentence
    for method in methods:
        for part in method.parts:
            name = part.name if part is method else f"{part.name}, in {method.name},"
            for rest in _caveats(part):
                subjects[rest].append(name)
    caveats = []
    for rest, names in subjects.items():
        first, *others = dict.fromkeys(names)
        separator = "; " if any("[" in name for name in others) else ", "  # the title of a sweep's point has commas
        likewise = f" The same holds for {separator.join(name.rstrip(',') for name in others)}." if others else ""
        caveats.append(f"{first} {rest}{likewise}")
    return caveats
