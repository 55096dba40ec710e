"""The GPU's code: on a CUDA GPU where there is one, and else on the CPU. It needs no Snakemake and no download."""

from collections import Counter
from itertools import pairwise
from unittest.mock import Mock

import numpy as np
import pytest
import tiny
import torch
from helpers import Bench, engine_for, margins, method, paper_margins
from hypothesis import given
from hypothesis import strategies as st
from reference import Reference
from torch.utils._python_dispatch import TorchDispatchMode
from trees import LOGITS, a_pass, assert_reads_as_alone, passes, plain_run, sampled

from da4icl.engine import attention
from da4icl.engine.attention import Branch, PathCache
from da4icl.engine.passes import BlockStates, FinalState, Generation, MeanStates, NormSums, walk
from da4icl.engine.runner import Runner

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
HAS_FLASH = DEVICE == "cpu" or torch.cuda.get_device_capability()[0] >= 8
HALF = torch.bfloat16 if HAS_FLASH else torch.float16
KERNELS = [attention.masked, *[attention.flash] * HAS_FLASH]
IN_FLOAT32 = KERNELS if DEVICE == "cpu" else [attention.masked]  # the real flash kernel takes only 16 bits


def attended(query, keys, values, scale, window):
    """By definition, for queries that are the last of the keys' positions. Shapes are (tokens, heads, width)."""
    keys, values = (part.repeat_interleave(query.shape[1] // part.shape[1], 1).float() for part in (keys, values))
    distance = torch.arange(len(keys) - len(query), len(keys))[:, None] - torch.arange(len(keys))
    scores = torch.einsum("qhw,khw->hqk", query.float(), keys) * scale
    weights = scores.masked_fill((distance < 0) | (distance >= (window or len(keys))), -torch.inf).softmax(-1)
    return torch.einsum("hqk,khw->qhw", weights, values).to(query.dtype)


@pytest.fixture(scope="module", autouse=True)
def flash_on_the_cpu():
    """torch has this operator for CUDA alone. Under its real signature, the CPU gets what its source describes."""

    def flash(query, keys, values, query_ends, key_ends, most_queries, most_keys, dropout, causal, debug, **options):
        assert query_ends.dtype == key_ends.dtype == torch.int32 and causal and not dropout
        assert most_queries >= query_ends.diff().max() and most_keys >= key_ends.diff().max()
        window = None if (left := options.get("window_size_left")) is None else left + 1
        spans = zip(pairwise(query_ends.tolist()), pairwise(key_ends.tolist()), strict=True)
        parts = [attended(query[a:b], keys[c:d], values[c:d], options["scale"], window) for (a, b), (c, d) in spans]
        return torch.cat(parts), *(torch.empty(0) for _ in range(4))

    library = torch.library.Library("aten", "IMPL")
    library.impl("_flash_attention_forward", flash, "CPU")
    yield
    library._destroy()


def runner_with(kernel, model):
    running = Runner(model)
    running.use(kernel)
    return running


@pytest.fixture(scope="module")
def ref(llama):
    return Reference(llama)


@pytest.fixture(scope="module")
def model(llama):
    return Reference(llama).model.to(DEVICE)


@pytest.mark.parametrize("kernel", KERNELS)
@pytest.mark.parametrize("window", [None, 50])
@pytest.mark.parametrize("forks", [[(0, 300), (170, 420), (419, 421), (3, 9)], [(200, 201), (200, 201), (77, 78)]])
def test_a_kernel_at_llamas_heads_is_attention_by_definition(kernel, window, forks):
    torch.manual_seed(0)
    cache = PathCache(tiny.CONFIGS["llama"](), kernel, 421)
    layer, path = torch.nn.Identity(), torch.empty(2, 0, 8, 128, dtype=HALF)
    for call in ([(0, 200)], forks):
        cache.begin([Branch("path", "path", *fork) for fork in call], {"path": "path"})
        query = torch.randn(sum(cache.layout.sizes), 32, 128, dtype=HALF)
        new = torch.randn(2, len(query), 8, 128, dtype=HALF)
        pools = (cache.pool(layer, kind, part.to(DEVICE)) for kind, part in zip("kv", new, strict=True))
        found = kernel(query.to(DEVICE), *pools, cache.layout, attention.Rules(0.09, window)).cpu()
        for (start, _), *own in zip(call, *(x.split(cache.layout.sizes) for x in (query, *new, found)), strict=True):
            path = torch.cat([path[:, :start], torch.stack(own[1:3])], 1)
            torch.testing.assert_close(own[3], attended(own[0], *path, 0.09, window), atol=0.03, rtol=0.03)


@pytest.mark.parametrize("kernel", IN_FLOAT32)
@given(st.lists(passes(), min_size=1, max_size=8), st.integers(1, 30))
def test_any_tree_of_passes_reads_as_each_pass_alone(ref, model, kernel, batch, budget):
    running = runner_with(kernel, model)
    running.budget = budget
    for step, values in running.run(walk(batch)):
        assert_reads_as_alone(ref, step.run, values)


@pytest.mark.parametrize("kernel", IN_FLOAT32)
@pytest.mark.parametrize("family", ["llama", "mistral", "gemma2", "gemma4", "gpt-oss", "gpt2"])
def test_da4icl_agrees_with_the_plain_loop(family, kernel, model_of, tmp_path, monkeypatch, caplog):
    caplog.set_level("INFO")
    monkeypatch.setattr(attention, "kernels_for", lambda *_: [kernel])
    bench = Bench(model_of(family), tmp_path, 10, 2, device=DEVICE, system="Say.", demo="{text} -> {label}")
    assert margins(bench, method("da4icl")) == pytest.approx(paper_margins(bench, model_of(family)), abs=1e-4)
    assert "Prefix reuse is off" not in caplog.text


@pytest.mark.parametrize("kernel", KERNELS)
@pytest.mark.parametrize("family", ["llama", "mistral"])
def test_in_16_bits_margins_are_as_near_float32_as_a_plain_passs(family, kernel, model_of):
    exact, half, draw = Reference(model_of(family)), Reference(model_of(family)), np.random.default_rng(0)
    half.model.to(HALF)
    trunk = draw.integers(10, 500, 90)
    batch = [a_pass([*trunk[: 30 + 2 * n], *draw.integers(10, 500, 20)]) for n in range(30)]
    running = runner_with(kernel, Reference(model_of(family)).model.to(DEVICE, HALF))
    ours, plain = [], []
    for step, (value,) in running.run(walk(batch)):
        truth = exact.margin(step.run.tokens, LOGITS)
        ours.append(abs(value[0] - value[1] - truth))
        plain.append(abs(half.margin(step.run.tokens, LOGITS) - truth))
    assert running.reuse and np.mean(ours) < 2 * np.mean(plain)


@pytest.mark.parametrize("kernel", IN_FLOAT32)
def test_generation_is_top_k_sampling_from_the_edited_model(ref, model, kernel):
    reads = tuple(Generation(tuple(row), 0.7, 5, (), ()) for row in np.random.default_rng(0).random((4, 4)))
    batch = [a_pass([*range(10, 20), *[n] * (n - 29)], (4, 0), reads=reads) for n in (30, 31, 32)]
    for step, values in runner_with(kernel, model).run(walk(batch)):
        assert [value.tolist() for value in values] == [sampled(ref, step.run, read) for read in reads]


class Counting(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.seen = Counter()

    def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
        self.seen[str(operation)] += 1
        return operation(*args, **(kwargs or {}))


@pytest.mark.parametrize("kernel", KERNELS)
def test_a_calls_operations_do_not_grow_with_its_branches_edits_or_reads(llama, kernel):
    def operations(branches):
        reads = (
            LOGITS,
            FinalState(),
            BlockStates((1, 2)),
            NormSums(11),
            MeanStates(11),
            Generation((0.5,), 1, 5, (), ()),
        )
        edits = [(11 + n, n % 2) for n in range(1 + branches // 8)]
        batch = [a_pass([*range(10, 20), *[30 + n] * 11], *edits, reads=reads) for n in range(branches)]
        with Counting() as counting:
            list(running.run(walk(batch)))
        return counting.seen.total()

    running = runner_with(kernel, Reference(llama).model.to(DEVICE, HALF))
    assert operations(64) <= operations(2) + 10 < 1200 and running.reuse


def test_a_kernel_that_the_gpu_lacks_gives_way_to_the_next(llama, ref, tmp_path, monkeypatch, caplog):
    def missing(*_, **__):
        raise RuntimeError("FlashAttention only supports Ampere GPUs or newer.")

    caplog.set_level("INFO")
    monkeypatch.setattr(attention, "kernels_for", lambda *_: [attention.flash, attention.masked])
    monkeypatch.setattr(torch.ops.aten, "_flash_attention_forward", missing)
    batch = [a_pass([*range(10, 30), n]) for n in (1, 2)]
    for run, (value,) in zip(batch, engine_for(llama, tmp_path, device=DEVICE).run(batch), strict=True):
        np.testing.assert_allclose(value[:2], plain_run(ref, run)[0][[5, 6]], atol=1e-4)
    assert "flash kernel failed" in caplog.text and "Prefix reuse is off" not in caplog.text


@pytest.mark.parametrize(
    ("family", "changes", "budget"),
    [
        ("llama", {}, 8192),
        ("gemma3", {}, 8192),
        ("gemma2", {}, 2048),
        ("gpt-oss", {}, 2048),
        ("llama", {"head_dim": 264}, 2048),
        ("llama", {"head_dim": 12}, 2048),
    ],
)
@pytest.mark.skipif(not HAS_FLASH, reason="needs the flash kernel")
def test_a_model_that_falls_back_to_the_masked_kernel_gets_its_budget(family, changes, budget, monkeypatch):
    config = tiny.CONFIGS[family]()
    config.update(changes)
    running = runner_with(attention.flash, tiny.tf.AutoModelForCausalLM.from_config(config).to(DEVICE, HALF).eval())
    monkeypatch.setattr(attention, "masked", masked := Mock(wraps=attention.masked))
    list(running.run(walk([a_pass([1, 2, 3])])))
    assert running.budget == budget and masked.called == (budget == 2048)


def test_cudnn_attention_is_off_in_a_call_and_only_there(model):
    seen = []
    with model.register_forward_pre_hook(lambda *_: seen.append(torch.backends.cuda.cudnn_sdp_enabled())):
        list(Runner(model).run(walk([a_pass([1, 2, 3])], reuse=False)))
    assert seen == [False] and torch.backends.cuda.cudnn_sdp_enabled()


@pytest.mark.skipif(DEVICE == "cpu", reason="needs a CUDA GPU")
def test_a_gpu_that_really_runs_out_of_memory_gets_smaller_calls(tmp_path):
    wide = Reference(tiny.save_model(tmp_path, intermediate_size=2**15))
    batch = [a_pass(np.random.default_rng(n).integers(10, 500, 60)) for n in range(64)]
    expected = {run.key: plain_run(wide, run)[0][[5, 6]] for run in batch}
    running = Runner(wide.model.cuda())
    first_budget = running.budget
    torch.cuda.empty_cache()
    total = torch.cuda.get_device_properties(0).total_memory
    torch.cuda.set_per_process_memory_fraction((torch.cuda.memory_reserved() + 3e8) / total)
    try:
        for step, (value,) in running.run(walk(batch)):
            np.testing.assert_allclose(value[:2], expected[step.run.key], atol=1e-2)
    finally:
        torch.cuda.set_per_process_memory_fraction(1.0)
    assert running.budget < first_budget
