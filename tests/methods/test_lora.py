"""LoRA on models of many families, and in 16 bits."""

import gc
import weakref
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import pytest
import torch
from helpers import LABELS, method, prompter_for, transcripts
from peft import LoraConfig, inject_adapter_in_model
from safetensors.torch import load_file
from studies import SHORT_PROMPT, configure, make_study, predictions_of, run_here
from transformers import AutoModelForCausalLM
from trees import a_pass

from da4icl.engine import loading
from da4icl.engine.cache import Cache
from da4icl.engine.engine import Engine
from da4icl.engine.lock import ModelLock
from da4icl.errors import StudyError
from da4icl.fitting.scoring import trials
from da4icl.methods.lora import Adapted, Lora, LoraGenerative
from da4icl.methods.preparing import fit
from da4icl.methods.task import FrozenModel, Pretrained, Task
from da4icl.settings import ModelSettings

FAMILIES = ["phi3", "smollm3", "olmo2", "gemma3-images", "qwen3-moe", "gpt-oss", "gemma4", "gemma4-images", "mistral3"]


def weights():
    return load_file(next(Path("artifacts/train").glob("*/*.safetensors")))


@pytest.mark.parametrize("family", FAMILIES)
def test_a_family_without_a_default_in_peft_trains_its_queries_and_values(family, model_of):
    make_study(model_of(family), 4, 2, methods=[{"use": "lora-cls", "epochs": 1}, "icl-zero"], seeds=1)
    trained, untrained = (own["margin"].to_numpy() for _, own in predictions_of().groupby("method", sort=False))
    assert (abs(trained - untrained) > 1e-5).all() and (abs(trained - untrained) < 1).all()
    assert {name.split(".")[-4] for name in weights()} in ({"q_proj", "v_proj"}, {"qkv_proj"})
    assert not any("vision" in name for name in weights())


@pytest.mark.parametrize("use", ["lora-cls", "lora-gen"])
def test_in_16_bits_margins_come_from_float32_logits(llama, use):
    make_study(llama, 4, 2, methods=[{"use": use, "epochs": 1}], seeds=1)
    configure(model={"name": str(llama), "dtype": "bfloat16", "device": "cpu", "threads": 1})
    margins, prompter = predictions_of()["margin"], prompter_for(llama, **SHORT_PROMPT)
    model = inject_adapter_in_model(LoraConfig(), AutoModelForCausalLM.from_pretrained(llama, dtype=torch.bfloat16))
    model.load_state_dict(weights(), strict=False, assign=True)

    @torch.no_grad()
    def log_p(given, written):
        states = model.model(torch.tensor([[*given, *written[:-1]]])).last_hidden_state[0, -len(written) :]
        return float(
            (states.float() @ model.lm_head.weight.float().T).log_softmax(-1)[range(len(written)), written].sum()
        )

    for query, margin in zip(transcripts("queries", 2), margins, strict=True):
        if use == "lora-cls":
            examples = [(prompter.build([], query).tokens.tolist(), [token]) for token in prompter.deciding]
        else:
            examples = [LoraGenerative(name="m", use=use).example(prompter, query, label) for label in LABELS]
        assert margin == pytest.approx(log_p(*examples[0]) - log_p(*examples[1]), abs=1e-4)


@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
def test_that_correction_makes_only_16_bit_margins_stale_and_no_weights(llama, dtype, monkeypatch):
    make_study(llama, 4, 2, methods=[{"use": "lora-cls", "epochs": 1}], seeds=1)
    configure(model={"name": str(llama), "dtype": dtype, "device": "cpu", "threads": 1})
    with monkeypatch.context() as before:
        before.setattr(Lora, "half_margins_version", 1)
        run_here("infer")
    for record in [*Path("artifacts/train").rglob("node.json"), *Path("artifacts/score").rglob("node.json")]:
        record.unlink()
    prompter = prompter_for(llama, **SHORT_PROMPT)
    queries = sum(prompter.size([], query) for query in transcripts("queries", 2))
    assert run_here("infer")[1] == queries * (dtype == "bfloat16")


@pytest.fixture
def loads(monkeypatch):
    """A weak reference to each model that is loaded, when no other may be alive. No garbage is collected."""
    models, from_folder = [], loading.from_folder

    def load(*arguments, **options):
        assert not any(model() for model in models)
        model, report = from_folder(*arguments, **options)
        models.append(weakref.ref(model))
        return model, report

    monkeypatch.setattr(loading, "from_folder", load)
    gc.disable()
    yield models
    gc.enable()


def task_on(folder, memo, **settings):
    start = Pretrained(ModelLock().pin(ModelSettings(name=str(folder), dtype="float32", **settings)), "cpu", 1)
    engine = Engine(partial(loading.load_model, *start), start.model.identity, Path(memo))
    frozen = FrozenModel(prompter_for(folder, **SHORT_PROMPT), engine, False)
    return Task(("AD", "HC"), transcripts("support", 10), [], frozen, start, cache=Cache(Path(memo)))


def lora_margins(task, use, folder, holds_out=False):
    lora = method(use, seeds=1, epochs=1, learning_rate=0.01)
    prepared = fit(task, lora, Path(folder))
    held_out = trials(task, [lora])[0][0].held_out if holds_out else []
    scores = lora.score(replace(task, queries=transcripts("queries", 2)), prepared).scores
    return [score.margin for score in (*scores, *held_out)]


def test_all_folds_and_methods_share_one_model_which_goes_with_its_task(llama, loads):
    task = task_on(llama, "memo")
    task.model.engine.run([a_pass([1, 2, 3])])
    lora_margins(task, "lora-cls", "first", holds_out=True)
    lora_margins(task, "lora-gen", "second")
    assert len(loads) == 1
    del task
    assert loads[0]() is None


def test_a_job_loads_the_model_once(llama, loads):
    make_study(llama, 4, 2, methods=[{"use": "lora-cls", "epochs": 1}], seeds=1, folds=2)
    ran, _ = run_here("infer")
    assert len(loads) == sum(job.loads_model for job in ran) == 2


@pytest.mark.parametrize("quantize", ["none", "8bit"])
def test_a_shared_model_gives_the_numbers_of_separate_ones_in_any_thread(llama, quantize):
    def frozen_logits(task, first):
        return np.ravel([task.model.engine.run([a_pass([n, 5, 6])]) for n in range(first, first + 8)])

    alone = task_on(llama, "alone", quantize=quantize)
    expected = [frozen_logits(alone, 30)]
    alone.model.engine.identity = "another model"  # so that LoRA loads its own
    expected += [lora_margins(alone, use, f"alone-{use}") for use in ("lora-cls", "lora-gen")]

    task = task_on(llama, "shared", quantize=quantize)
    frozen_logits(task, 10)
    with ThreadPoolExecutor(3) as pool:
        margins = [pool.submit(lora_margins, replace(task), use, use) for use in ("lora-cls", "lora-gen")]
        results = [pool.submit(frozen_logits, task, 30), *margins]
    for result, numbers in zip(results, expected, strict=True):
        np.testing.assert_array_equal(result.result(), numbers)


@pytest.mark.parametrize("family", ["llama", "qwen3-moe"])
def test_training_that_fails_leaves_the_frozen_model_as_it_was(model_of, family, monkeypatch):
    def state(task):
        with task.model.engine.lending() as model:
            return [(name, module, module.training, set(vars(module))) for name, module in model.named_modules()]

    task = task_on(model_of(family), "memo")
    before = state(task)
    monkeypatch.setattr(Adapted, "losses", lambda *_: [torch.tensor(torch.inf)])
    with pytest.raises(StudyError, match=r"diverged. Lower learning_rate.$"):
        lora_margins(task, "lora-cls", "weights")
    assert state(task) == before
