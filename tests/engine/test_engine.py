"""Prefix reuse, the cache, and what happens when the model or the disk fails."""

from dataclasses import replace
from unittest.mock import patch

import numpy as np
import pytest
import tiny
import torch
from helpers import Bench, engine_for, method
from hypothesis import given
from hypothesis import strategies as st
from reference import Reference
from studies import counting_tokens
from trees import CHANGES, LOGITS, a_pass, assert_reads_as_alone, passes, plain_run, sampled

from da4icl.anchoring import spread_over_layers
from da4icl.engine import attention, cache, runner
from da4icl.engine.cache import ArrayStore
from da4icl.engine.engine import Engine
from da4icl.engine.passes import Edit, FinalState, Generation, Pass, walk
from da4icl.engine.runner import Runner
from da4icl.errors import StudyError
from da4icl.methods.questions import read_answer


@pytest.fixture(scope="module")
def ref(llama):
    return Reference(llama)


@given(st.lists(passes(), min_size=1, max_size=8), st.integers(1, 30))
def test_any_tree_of_passes_reads_as_each_pass_alone(ref, batch, budget):
    running = Runner(ref.model)
    running.budget = budget
    for step, values in running.run(walk(batch)):
        assert_reads_as_alone(ref, step.run, values)


@pytest.mark.parametrize("other", range(1, len(CHANGES)))
def test_equal_tokens_under_different_edits_part_at_the_edit(other):
    tokens = range(10, 30)
    steps = walk([a_pass(tokens, (7, 0)), a_pass(tokens, (7, other)), a_pass(tokens)])
    assert [step.start for step in steps] == [0, 7, 7]
    assert len({step.run.key for step in steps}) == 3


@pytest.mark.parametrize("family", ["mistral", "gemma2", "llama"])
@pytest.mark.parametrize("by_onednn", [False, True])
def test_prompts_longer_than_one_run_of_rows(family, by_onednn, model_of, tmp_path, monkeypatch):
    for module in ("devices", "attention"):
        monkeypatch.setattr(
            f"da4icl.engine.{module}.mkl_is_slow", lambda _: by_onednn and torch.backends.mkl.is_available()
        )
    tokens = np.random.default_rng(0).integers(10, 500, 3 * attention.ROWS)
    batch = [a_pass(tokens), a_pass([*tokens[:300], *tokens[:280]], (310, 0))]
    ref = Reference(model_of(family))
    for run, (value,) in zip(batch, engine_for(model_of(family), tmp_path).run(batch), strict=True):
        np.testing.assert_allclose(value[:2], plain_run(ref, run)[0][[5, 6]], atol=1e-4)


def test_equal_passes_and_shared_prefixes_run_once(llama, tmp_path):
    engine = engine_for(llama, tmp_path)
    engine.run([a_pass([1, 2, 3])])
    before, trunk = engine.tokens, list(range(10, 30))
    with counting_tokens() as tokens:
        engine.run([a_pass([*trunk, 1, 2]), a_pass([*trunk, 3]), a_pass([*trunk, 3], reads=(FinalState(),))] * 5)
    assert sum(tokens) == engine.tokens - before == 23


def test_a_full_cache_loads_no_weights_and_holds_no_tokens(llama, tmp_path):
    run = a_pass(range(100, 140))
    first = engine_for(llama, tmp_path).run([run])
    again = Engine(pytest.fail, [str(llama), "torch.float32", "cpu"], tmp_path).run([run])
    np.testing.assert_array_equal(first, again)
    assert not any(run.tokens[:4].tobytes() in shard.read_bytes() for shard in tmp_path.rglob("*.npz"))


def test_the_earliest_duplicate_wins(tmp_path):
    for value in (1, 2):
        writer = ArrayStore(tmp_path)
        writer.add(bytes(16), np.array([value], np.float32))
        writer.flush()
    assert ArrayStore(tmp_path).find({bytes(16), b"x" * 16}) == {bytes(16): [1]}


def test_a_shard_damaged_anywhere_gives_no_wrong_value(tmp_path):
    writer = ArrayStore(tmp_path)
    writer.add(b"k" * 16, np.arange(3, dtype=np.float32))
    writer.flush()
    (shard,) = tmp_path.glob("*.npz")
    data = shard.read_bytes()
    assert ArrayStore(tmp_path).find({b"k" * 16})
    for at in range(0, len(data), 7):
        for damaged in (data[:at], data[:at] + bytes([data[at] ^ 1]) + data[at + 1 :]):
            shard.write_bytes(damaged)
            assert not ArrayStore(tmp_path).find({b"k" * 16})


def test_finished_passes_reach_the_disk_while_the_job_runs(llama, tmp_path, monkeypatch):
    monkeypatch.setattr(cache, "FLUSH_SECONDS", -1)
    engine_for(llama, tmp_path).run([a_pass([n, 11, 12]) for n in range(20, 25)])
    assert len(list(tmp_path.rglob("*.npz"))) == 5


def limited(model, most, error):
    def refuse(module, args):
        if args[0].numel() > most:
            raise error

    return model.model.embed_tokens.register_forward_pre_hook(refuse)


@pytest.mark.parametrize(
    "error",
    [torch.OutOfMemoryError(), RuntimeError("CUDA error: CUBLAS_STATUS_ALLOC_FAILED when calling `cublasCreate`")],
)
def test_running_out_of_memory_backs_off(ref, error):
    batch = [a_pass([*range(10, 20), n, n, n, n], (3, 0)) for n in range(30, 50)]
    with limited(ref.model, 20, error):
        results = list(Runner(ref.model).run(walk(batch)))
    assert len(results) == 20
    for step, (value,) in results:
        np.testing.assert_allclose(value[:2], plain_run(ref, step.run)[0][[5, 6]], atol=1e-4)
    with limited(ref.model, 5, error), pytest.raises(StudyError, match="max_transcript_tokens"):
        list(Runner(ref.model).run(walk(batch)))


def test_overflow_says_what_to_do_and_is_not_remembered(llama, tmp_path):
    run = Pass(np.arange(10, 20, dtype=np.int32), (LOGITS,), (Edit(2, replace(CHANGES[0], gamma=(1e6,) * 4)),))
    for _ in range(2):
        with pytest.raises(StudyError, match=r"overflowed in float16.*bfloat16"):
            engine_for(llama, tmp_path, torch.float16).run([run])


def test_the_first_job_catches_reuse_that_is_not_exact(llama, ref, tmp_path, monkeypatch, caplog):
    caplog.set_level("INFO")
    monkeypatch.setattr(attention, "_triangle", lambda columns, *_: torch.zeros(attention.ROWS, columns))
    batch = [a_pass([*range(10, 30), n]) for n in (1, 2)]
    for run, (value,) in zip(batch, engine_for(llama, tmp_path).run(batch), strict=True):
        np.testing.assert_allclose(value[:2], plain_run(ref, run)[0][[5, 6]], atol=1e-4)
    assert "did not match a cache-free one" in caplog.text


def test_a_layer_that_is_skipped_cannot_lose_an_edit_in_silence(llama):
    model = Reference(llama).model
    model.model.layers[2] = model.model.layers[1]
    with pytest.raises(StudyError, match="edits would be lost"):
        list(Runner(model).run(walk([a_pass([1, 2, 3], (1, 0))], reuse=False)))


def test_in_half_precision_phi_is_that_of_a_plain_pass_and_logits_are_float32(llama, tmp_path):
    bench = Bench(llama, tmp_path, dtype=torch.bfloat16)
    model = tiny.tf.AutoModelForCausalLM.from_pretrained(llama, dtype=torch.bfloat16)
    tokens_before = bench.engine.tokens
    scores = method("icl-zero").score(bench.task, bench.prepare(method("icl-zero"))).scores
    assert bench.engine.tokens == tokens_before
    for query, score in zip(bench.task.queries, scores, strict=True):
        ids = torch.tensor([bench.prompter.build([], query).tokens.tolist()])
        phi = model.model(ids).last_hidden_state[0, -1].float().detach()
        np.testing.assert_array_equal(query.embedding, phi)
        positive, negative = model.lm_head.weight[list(bench.prompter.deciding)].float().detach() @ phi
        assert score.margin == pytest.approx(float(positive - negative), abs=1e-5)


@pytest.mark.parametrize("reuse", [True, False])
def test_generation_is_top_k_sampling_from_the_edited_model(ref, reuse):
    draws = np.random.default_rng(0).random((6, 4))
    reads = tuple(Generation(tuple(row), 0.7, 5, (), ()) for row in draws)
    batch = [a_pass([*range(10, 20), n], (4, 0), reads=reads) for n in (30, 31)]
    running = Runner(ref.model)
    running.reuse = reuse
    for step, values in running.run(walk(batch, reuse)):
        assert len({tuple(value) for value in values}) > 1
        assert [value.tolist() for value in values] == [sampled(ref, step.run, read) for read in reads]


@given(st.lists(passes(), min_size=1, max_size=6), st.integers(1, 30), st.integers(0, 99))
def test_prompts_that_generate_among_others_say_what_each_would_alone(ref, batch, budget, seed):
    draw, ends = np.random.default_rng(seed), tuple(range(0, 600, 3))

    def generating(run):
        reads = (Generation(tuple(draw.random(3)), 0.7, 3 + n, ends, ()) for n in range(draw.integers(3)))
        return replace(run, reads=(LOGITS, *reads))

    running = Runner(ref.model)
    running.budget = budget
    with patch.object(runner, "MOST_STEPS", 2):  # so that one step's branches take several calls
        for step, (_, *values) in running.run(walk(map(generating, batch))):
            assert [value.tolist() for value in values] == [sampled(ref, step.run, read) for read in step.generations]


def test_generation_is_packed(ref):
    draw = np.random.default_rng(0)
    read = Generation(tuple(draw.random(5)), 0.1, 50, (), ())
    batch = [a_pass(draw.integers(10, 500, 120), reads=(LOGITS, read)) for _ in range(300)]
    running = Runner(ref.model)
    running.budget = runner.BUDGETS[attention.flash]
    copies = []
    with counting_tokens() as calls, patch.object(torch.Tensor, "cpu", lambda x: copies.append(x) or x):
        list(running.run(walk(batch)))
    assert len(copies) == len(calls) == 5 + 2 * 4  # five packs in two rounds; one prompt at a time takes 1,500


def test_a_draw_near_one_still_picks_a_candidate():
    assert runner._sample(np.array([0, -1e4], np.float32), [7, 8], 0.1, 1 - 2**-53) == 7


@pytest.mark.parametrize(
    ("text", "answer"),
    [(" [Ill person].", 1), ("ILL\nill person", 0), (" willing", -1), ("", -1), ("not sure: ill", 0)],
)
def test_reading_an_answer(text, answer):
    assert read_answer(text, "ill person", "ill") == answer


def test_gamma_bands():
    assert spread_over_layers([1, 0.2, 0.2, 1], 32) == (1,) * 8 + (0.2,) * 16 + (1,) * 8
    assert spread_over_layers([1, 2], 5) == (1, 1, 1, 2, 2)
    assert spread_over_layers([3, 1, 2], 3) == (3, 1, 2)
    assert spread_over_layers(0.5, 2) == (0.5, 0.5)


def test_sampling_takes_float32_logits_whatever_else_is_read(llama, monkeypatch):
    model = Reference(llama).model.bfloat16()
    tokens = np.arange(10, 30, dtype=np.int32)
    seen = []
    monkeypatch.setattr(runner, "_sample", lambda logits, tokens, *_: seen.append(logits) or tokens[0])
    running = Runner(model)
    running.stop_reusing("so that the states are those of a plain pass")
    list(running.run(walk([Pass(tokens, (Generation((0.5,), 1.0, 5, (), ()),))])))
    with torch.inference_mode():
        state = model.model(torch.tensor(tokens)[None].long()).last_hidden_state[0, -1]
        exact = model.lm_head.weight.float() @ state.float()
    np.testing.assert_allclose(seen[0], exact.topk(5).values, atol=1e-5)
