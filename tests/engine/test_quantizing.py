"""Weights in 8 and 4 bits, through bitsandbytes on the CPU."""

import json
import sys
from functools import partial
from pathlib import Path

import numpy as np
import pytest
import tiny
import torch
from studies import command, configure, invoke, make_study, predictions_of, run_here
from transformers import AutoModelForCausalLM, BitsAndBytesConfig
from trees import a_pass

from da4icl.engine import loading
from da4icl.engine.engine import Engine
from da4icl.engine.loading import load_model, parameter_counts
from da4icl.engine.lock import LockedModel, ModelLock
from da4icl.engine.model_info import describe
from da4icl.errors import StudyError
from da4icl.settings import ModelSettings

WIDE = {"hidden_size": 64, "intermediate_size": 128, "head_dim": 16}  # whole blocks of 64 weights
LLAMA_8B = {
    "vocab_size": 128256,
    "intermediate_size": 14336,
    "num_key_value_heads": 8,
    "max_position_embeddings": 2**17,
}


def pinned(name, **settings):
    return ModelLock().pin(ModelSettings(name=str(name), dtype="float32", **settings))


def claiming(folder, **quantization):
    file = Path(folder, "config.json")
    file.write_text(json.dumps(json.loads(file.read_text()) | {"quantization_config": quantization}))
    return folder


def test_four_bits_give_transformers_own_margins_under_keys_of_their_own():
    make_study(tiny.save_model("model", **WIDE), methods=["icl-dcr", {"use": "lora-cls", "epochs": 1}], seeds=1)
    whole, model = predictions_of(), {"name": "model", "device": "cpu", "threads": 1}
    configure(model=model | {"quantize": "4bit"})
    assert run_here()[1] > 0 and (predictions_of()["margin"] != whole["margin"]).all()
    assert len(list(Path("artifacts/memo/weights").iterdir())) == 2
    assert (
        json.loads(Path("results/run.json").read_text())["quantize"] == "4bit"
        and "4bit" in Path("model.lock").read_text()
    )

    shown = json.loads(invoke("explain", "q01", "--method", "icl-dcr", "--json").stdout)
    config = BitsAndBytesConfig(load_in_4bit=True, bnb_4bit_quant_type="nf4")
    plain = AutoModelForCausalLM.from_pretrained(
        "model", quantization_config=config, device_map="cpu", use_kernels=False
    )
    loading.keep_dtype(plain)
    with torch.no_grad():
        positive, negative = plain(torch.tensor([shown["token_ids"]])).logits[0, -1, shown["label_token_ids"]]
    assert shown["margin"] == pytest.approx(float(positive - negative), abs=1e-3) and shown["quantize"] == "4bit"
    configure(model=model | {"quantize": "none"})
    assert run_here("infer")[1] == 0


def test_eight_bits_stay_near_and_count_as_coarse_rounding():
    folder = tiny.save_model("model", **WIDE, initializer_range=0.05)
    batch = [a_pass([*range(10, 40), n]) for n in (1, 2)]
    whole, coarse = pinned(folder), pinned(folder, quantize="8bit")
    logits = [
        Engine(partial(load_model, m, "cpu", 1, 0), m.identity, Path("cache")).run(batch) for m in (whole, coarse)
    ]
    assert 0 < np.abs(np.subtract(*logits)).max() < 0.2
    assert coarse.rounds_coarsely and not whole.rounds_coarsely


@pytest.mark.parametrize(("quantize", "gigabytes"), [("none", 16.06), ("8bit", 9.52), ("4bit", 6.03)])
def test_the_size_of_llama_8b(quantize, gigabytes):
    counts = parameter_counts(loading.without_weights(tiny.tf.LlamaConfig(**LLAMA_8B)))
    model = LockedModel("", "", "bfloat16", False, quantize)
    assert counts == (8_030_261_248, 32 * 218_103_808, 0)
    assert loading.weight_bytes(model, *counts, None) / 1e9 == pytest.approx(gigabytes, abs=0.01)


def test_a_checkpoint_that_comes_quantised_is_sized_as_it_is_stored_and_runs():
    load_model(pinned(tiny.save_model("model", **WIDE), quantize="4bit"), "cpu", 1, 0).save_pretrained("small")
    tiny.tokenizer().save_pretrained("small")
    info, _ = describe(pinned("small"), True)
    counts = info.parameters, info.linear_parameters, info.expert_parameters, info.stored_bits
    stored = Path("small/model.safetensors").stat().st_size
    assert loading.weight_bytes(pinned("small"), *counts) == pytest.approx(stored, rel=0.15)
    assert load_model(pinned("small"), "cpu", 1, 10**14)(torch.tensor([[5, 6]])).logits.isfinite().all()
    with pytest.raises(StudyError, match=r"comes quantised\. Set model.quantize to none"):
        describe(pinned("small", quantize="8bit"), True)


@pytest.mark.parametrize(
    ("stored", "bits"),
    [
        ({"quant_method": "gptq", "bits": 3}, 3),
        ({"quant_method": "bitsandbytes", "load_in_8bit": True}, 8),
        ({"quant_method": "compressed-tensors", "config_groups": {"a": {"weights": {"num_bits": 8}}}}, 8),
        ({"quant_method": "mxfp4"}, None),
    ],
)
def test_the_bits_of_other_formats(stored, bits):
    assert loading.stored_bits(tiny.tf.LlamaConfig(quantization_config=stored)) == bits


@pytest.mark.parametrize(("method", "said"), [("awq", "gptqmodel|autoawq"), ("brand-new", "brand-new")])
def test_a_format_that_cannot_be_loaded_is_refused_before_any_work(method, said):
    make_study(claiming(tiny.save_model("model"), quant_method=method, bits=4))
    shown = invoke("check")
    report = " ".join(shown.stdout.split())
    assert shown.exit_code == 1
    assert f"comes quantised by {method}" in report and any(word in report for word in said.split("|"))


def test_a_missing_bitsandbytes_is_named(llama, monkeypatch):
    monkeypatch.setattr(loading, "find_spec", lambda name: None)
    make_study(llama)
    run_here("validate")  # which caches the model's description
    with pytest.raises(StudyError, match="pip install bitsandbytes"):
        run_here("validate", model={"name": str(llama), "device": "cpu", "quantize": "4bit"})


def test_gpt_oss_as_it_is_published_is_widened_and_needs_no_kernel():
    from safetensors.torch import load_file, save_file

    file = Path(claiming(tiny.save_model("model", "gpt-oss", **WIDE), quant_method="mxfp4"), "model.safetensors")
    weights = load_file(file)
    for name in [name for name in weights if name.endswith(("gate_up_proj", "down_proj"))]:
        experts, inputs, outputs = weights.pop(name).shape
        weights[f"{name}_blocks"] = torch.full((experts, outputs, inputs // 32, 16), 0x22, dtype=torch.uint8)  # ones
        weights[f"{name}_scales"] = torch.full((experts, outputs, inputs // 32), 124, dtype=torch.uint8)  # 2 ** -3
    save_file(weights, file)
    loaded = load_model(pinned("model"), "cpu", 1, describe(pinned("model"), True)[0].parameters)
    assert (loaded.model.layers[0].mlp.experts.down_proj == 0.125).all()
    assert loaded(torch.tensor([[5, 6]])).logits.isfinite().all()


def test_bitsandbytes_cannot_fetch_a_kernel_while_it_is_imported():
    Path("bitsandbytes.py").write_text("try:\n    import kernels\nexcept ImportError:\n    print('kept away')")
    Path("kernels.py").write_text("print('imported')")
    program = "from da4icl.engine.loading import *; import_bitsandbytes(); import kernels"
    assert command(sys.executable, "-c", program).stdout == "kept away\nimported\n"
