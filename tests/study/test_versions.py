"""The cache and trained weights are keyed by declared versions, so their numbers must not move while those stand.

If a change is meant to move them, raise the version that the failing test names, and store the new values under it.
"""

from pathlib import Path

import numpy as np
import pytest
import tiny
import torch
from helpers import engine_for
from safetensors.numpy import load_file
from studies import SHORT_PROMPT, make_study, predictions_of

from da4icl.engine import cache
from da4icl.engine.passes import (
    BlockStates,
    Change,
    Edit,
    FinalState,
    Generation,
    LabelLogits,
    MeanStates,
    NormSums,
    Pass,
)
from da4icl.methods.registry import METHODS

READS = {
    ("928fbde3001fae057c16", "737435aa389acec9ca9e04712bf60c49274716eac2af82fcab18f5a2c04b15ac"): (
        [-1.5702, -7.2466, -38.3871, -40.5737, -17.3625, 473.5443]
    )
}
WEIGHTS = {
    ("bert-cls", 1): 1.1897,
    ("bert-pool", 1): 1.2353,
    ("lora-cls", 1): 1.0448,
    ("lora-gen", 1): -0.3923,
    ("spz", 1): 1.215,
}
MARGINS = {
    ("bert-cls", 1, 1): [-0.4164, -0.5369],
    ("bert-pool", 1, 1): [-0.4688, -0.6492],
    ("lora-cls", 1, 1): [-2.0731, -1.107],
    ("lora-gen", 1, 1): [1.4575, 4.1051],
    ("spz", 1, 1): [0.6318, 0.4056],
}


def summed(values):
    """Weighted, so that a change of order or of sign shows."""
    values = np.ravel(values).astype(float)
    return float(values @ np.cos(np.arange(len(values))))


def with_fixed_weights(folder, kind):
    """How Transformers draws initial weights may change; these do not."""
    model = kind.from_pretrained(folder)
    for name, parameter in sorted(model.named_parameters()):
        draw = np.random.RandomState(sum(name.encode()))
        parameter.data = torch.tensor(draw.normal("norm" in name.lower(), 0.2, parameter.shape), dtype=torch.float32)
    model.save_pretrained(folder)
    return folder


@pytest.fixture
def model():
    return with_fixed_weights(tiny.save_model("model"), tiny.tf.AutoModelForCausalLM)


def test_the_engines_reads_are_those_of_its_version(model, tmp_path):
    vector, mu = np.random.RandomState(0).normal(size=(4, 32)).astype(np.float32), np.full(4, 3, np.float32)
    edits = tuple(
        Edit(n, Change(how, (0.5,) * 4, vector, mu)) for n, how in enumerate(["project", "add", "replace", "mix"])
    )
    reads = LabelLogits(5, 6), FinalState(), BlockStates((3, 1)), NormSums(2), MeanStates(2)
    run = Pass(np.arange(10, 20, dtype=np.int32), (*reads, Generation((0.2, 0.5, 0.8), 1.0, 5, (), ())), edits)
    (values,) = engine_for(model, tmp_path).run([run])
    assert run.key.hex() == "43fe8129f0f78cc8440b02e43075d36f"  # another key would orphan every stored cache
    assert list(map(summed, values)) == pytest.approx(READS[cache.VERSION], abs=2e-3)


@pytest.mark.parametrize("use", ["bert-cls", "bert-pool", "lora-cls", "lora-gen", "spz"])
def test_trained_weights_and_their_margins_are_those_of_their_versions(model, use):
    entry, kind = {"use": use, "epochs": 1, "learning_rate": 0.01}, METHODS[use][0]
    if "encoder" in kind.model_fields:
        entry["encoder"] = with_fixed_weights(tiny.save_encoder("encoder"), tiny.tf.AutoModel)
    make_study(model, n_queries=2, seeds=1, methods=[entry], prompt=SHORT_PROMPT | {"answer_turn": "user"})
    margins = predictions_of()["margin"].tolist()
    weights = load_file(next(Path("artifacts/train").glob("*/*.safetensors")))
    # Adam turns the rounding in a gradient that should be zero, such as a key bias's, into a whole step.
    moved = sum(summed(weights[name]) for name in weights if "head" in name or "lora_B" in name)
    assert moved == pytest.approx(WEIGHTS[use, kind.weights_version], abs=5e-3)
    assert margins == pytest.approx(MARGINS[use, kind.weights_version, kind.margins_version], abs=5e-3)
