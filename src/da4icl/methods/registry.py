"""Every method by its name in the config."""

from typing import Any

from da4icl.measures.effects import FEWEST_SPEAKERS
from da4icl.methods import (
    anchored,
    baselines,
    bert,
    blend,
    delta_knn,
    ensemble,
    imported,
    in_context,
    lora,
    measures,
    probe,
    spz,
    task_vector,
    tfidf,
)
from da4icl.methods.base import Method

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
    "probe": (probe.Probe, {}),
    "blend": (blend.Blend, {}),
    "delta-knn": (delta_knn.DeltaKnn, {"pairs": 2}),
    "covariates": (baselines.Covariates, {}),
    "length": (baselines.Length, {}),
    "measures": (measures.Measures, {}),
    "spz": (spz.Spz, {}),
    "recipe": (blend.Blend, {"of": [{"use": "probe"}, {"use": "tfidf", "min_people": FEWEST_SPEAKERS}]}),
}


def method_from(values: dict[str, Any]) -> Method:
    """A built-in method from its settings, as `model_dump` gives them. It never loads a user's file."""
    return METHODS[values["use"]][0].model_validate(values)


blend.Blend.read_part = method_from
