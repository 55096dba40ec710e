"""Whole methods on a CUDA GPU: loading, quantised weights and training. Other folders test them on the CPU."""

import numpy as np
import pytest
import tiny
import torch
from helpers import sentence

from da4icl import Classifier

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA GPU")

MARKERS = {"AD": "uh um uh um", "HC": "curtain window curtain window"}
PROMPT = {"system": "Say.", "demo": "{text} -> {label}"}


def separable(name, count):
    """Texts and their labels, which their last words give away."""
    labels = ["AD", "HC"] * (count // 2)
    return [f"{sentence(f'{name}{n}', 1, 3)} {MARKERS[label]}" for n, label in enumerate(labels)], labels


def fitted(method, folder, **model):
    config = {"model": {"name": str(folder), **model}, "prompt": PROMPT}
    return Classifier(method, config=config, cache="cache").fit(*separable("support", 30))


@pytest.mark.parametrize("method", ["da4icl", "tv-add", "probe"])
def test_in_float32_a_gpu_gives_the_cpus_margins(llama, method, tmp_path):
    texts, _ = separable("queries", 4)
    margins = {}
    for device in ("cpu", "cuda"):
        config = {"model": {"name": str(llama), "device": device, "dtype": "float32"}, "prompt": PROMPT}
        estimator = Classifier(method, config=config, cache=tmp_path / device).fit(*separable("support", 12))
        margins[device] = estimator.decision_function(texts)
    np.testing.assert_allclose(margins["cuda"], margins["cpu"], atol=1e-3)


@pytest.mark.parametrize(
    "precision", [{"dtype": "bfloat16"}, {"dtype": "float16"}, {"quantize": "8bit"}, {"quantize": "4bit"}], ids=str
)
def test_in_each_precision_lora_learns_and_margins_stay_near_float32(precision):
    if "quantize" in precision:
        pytest.importorskip("bitsandbytes")
    model = tiny.save_model("model", hidden_size=64, intermediate_size=128, head_dim=16, initializer_range=0.05)
    texts, labels = separable("queries", 20)
    lora = fitted({"use": "lora-cls", "learning_rate": 0.01, "epochs": 10, "batch_size": 4}, model, **precision)
    assert lora.score(texts, labels) >= 0.9
    coarse = fitted("icl-zero", model, **precision).decision_function(texts)
    np.testing.assert_allclose(coarse, fitted("icl-zero", model, dtype="float32").decision_function(texts), atol=0.3)


@pytest.mark.parametrize("use", ["bert-cls", "bert-pool", "spz"])
def test_an_encoder_learns_a_separable_task(llama, encoder, use):
    method = {"use": use, "encoder": str(encoder), "learning_rate": 0.003, "patience": 20}
    assert fitted(method, llama).score(*separable("queries", 20)) >= 0.9
