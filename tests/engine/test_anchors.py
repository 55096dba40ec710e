"""The attention that anchors get, and what their edit can change, against eager Transformers."""

from dataclasses import replace

import numpy as np
import pytest
import reference
import torch
from helpers import engine_for
from reference import Reference

from da4icl.engine.passes import AttentionShare, Change, Edit, Pass

GAMMA = (1.0, 0.2, 0.5, 1.0)
MU = np.full(4, 3, np.float32)
ANCHORS = (3, 25, 48)
VECTORS = np.random.default_rng(0).normal(size=(3, 4, 32)).astype(np.float32)


def prompts():
    """They part before the last anchor, and are longer than the sliding window."""
    draw = np.random.default_rng(1)
    trunk = draw.integers(10, 500, 30)
    return [np.r_[trunk, draw.integers(10, 500, size)].astype(np.int32) for size in (22, 25, 31)]


def outputs_of(modules, ref, tokens, edit):
    """What these modules give while the reference runs."""
    outputs = []
    hooks = [module.register_forward_hook(lambda _, inputs, output: outputs.append(output)) for module in modules]
    ref.run(tokens, edit)
    for hook in hooks:
        hook.remove()
    return outputs


# Gemma 2 has a window and a soft cap, and gpt-oss has sinks. A μ from the prompt rules out shared prefixes.
@pytest.mark.parametrize(
    ("family", "mu"), [("llama", MU), ("llama", None), ("gemma2", MU), ("gpt-oss", MU), ("olmo2", MU)]
)
def test_the_anchors_share_of_attention(family, mu, model_of, tmp_path):
    changes = [Change("project", GAMMA, vector, mu) for vector in VECTORS]
    passes = []
    for tokens in prompts():
        edits = [Edit(n, change, len(tokens) * (mu is None)) for n, change in zip(ANCHORS, changes, strict=True)]
        passes.append(Pass(tokens, (AttentionShare(ANCHORS),), tuple(edits)))
    passes.append(replace(passes[0], edits=(), reads=(AttentionShare(ANCHORS[1:]),)))
    ref = Reference(model_of(family))
    for run, (shares,) in zip(passes, engine_for(model_of(family), tmp_path).run(passes), strict=True):
        edit = reference.anchoring(ANCHORS, torch.tensor(VECTORS), GAMMA, mu) if run.edits else None
        outputs = outputs_of([block.self_attn for block in ref.blocks], ref, run.tokens, edit)
        expected = [weights[0, :, -1, list(run.reads[0].positions)].sum(-1).mean() for _, weights in outputs]
        np.testing.assert_allclose(shares, expected, atol=1e-5)


def test_a_model_with_attention_of_its_own_gives_no_share(model_of, tmp_path):
    ((shares,),) = engine_for(model_of("bloom"), tmp_path).run([Pass(prompts()[0], (AttentionShare(ANCHORS),))])
    assert len(shares) == 0


@pytest.mark.parametrize("layer", range(3))
@pytest.mark.parametrize("family", ["llama", "olmo2"])
def test_the_edit_reaches_the_next_layers_values_only_where_its_input_is_not_normalised(family, layer, model_of):
    ref, tokens, anchor = Reference(model_of(family)), prompts()[0], ANCHORS[1]
    edit = reference.anchoring([anchor], [None], np.eye(4)[layer], None)
    attention = ref.blocks[layer + 1].self_attn
    modules = [getattr(attention, "k_norm", attention.k_proj), attention.v_proj]
    (keys, values), (edited_keys, edited_values) = (outputs_of(modules, ref, tokens, each) for each in (None, edit))
    state, edited_state = (ref.run(tokens, each)[1][layer, anchor] for each in (None, edit))
    factor = edited_state.norm() / state.norm()
    assert factor > 1.5
    np.testing.assert_allclose(edited_keys, keys, atol=1e-3)
    np.testing.assert_allclose(
        edited_values[0, anchor], values[0, anchor] * (factor if family == "olmo2" else 1), atol=1e-3
    )
