"""Mistral's checkpoints with an image encoder, and its own format for tokenizers."""

import base64
import json
from pathlib import Path
from unittest.mock import Mock

import pytest
import tiny
import torch
from helpers import Bench, margins, method, prompter_for
from studies import SHORT_PROMPT
from transformers.integrations.mistral import tokenizer as tekken
from transformers.models.auto import tokenization_auto

from da4icl.errors import StudyError

SPECIAL = ["<unk>", "<s>", "</s>", "<pad>", "<|im_start|>", "<|im_end|>"]


@pytest.mark.parametrize("family", ["mistral3", "ministral3"])
def test_margins_are_those_of_a_plain_forward_pass(model_of, family, tmp_path):
    bench = Bench(model_of(family), tmp_path, support=6, **SHORT_PROMPT)
    plain = tiny.tf.Mistral3ForConditionalGeneration.from_pretrained(model_of(family), attn_implementation="eager")
    icl, prompter, expected = method("icl-semantic", pairs=2), bench.prompter, []
    for question in icl.questions(bench.task, bench.prepare(icl)):
        with torch.no_grad():
            logits = plain(torch.tensor([[*question.tokens.tolist(), *prompter.shared]])).logits[0, -1]
        expected.append(float(logits[prompter.deciding[0]] - logits[prompter.deciding[1]]))
    assert margins(bench, icl) == pytest.approx(expected, abs=1e-4)
    assert bench.engine.attention == "by_branch"


def with_tekken(alone):
    """A tokenizer in which a byte's token is its value, counted on from the special ones."""
    folder = Path(tiny.save_model("model", "mistral3"))
    for file in [*folder.glob("tokenizer*"), *folder.glob("chat_template*")] if alone else ():
        file.unlink()
    spec = {
        "config": {"pattern": r" ?\S+|\s+", "default_num_special_tokens": len(SPECIAL), "version": "v7"},
        "vocab": [{"rank": n, "token_bytes": base64.b64encode(bytes([n])).decode()} for n in range(256)],
        "special_tokens": [{"rank": n, "token_str": text, "is_control": True} for n, text in enumerate(SPECIAL)],
    }
    (folder / "tekken.json").write_text(json.dumps(spec))
    return folder


def test_tokenizer_json_is_taken_where_mistral_common_is_installed(llama, monkeypatch):
    monkeypatch.setitem(tokenization_auto.TOKENIZER_MAPPING_NAMES, "mistral3", "MistralCommonBackend")
    monkeypatch.setattr(tekken, "is_mistral_common_available", lambda: True)
    assert prompter_for(with_tekken(alone=False)).head == prompter_for(llama).head


def test_tekken_alone_is_converted_and_never_loses_its_chat_template_in_silence(monkeypatch):
    monkeypatch.setattr(tekken, "is_mistral_common_available", lambda: False)
    folder = with_tekken(alone=True)
    with pytest.raises(StudyError, match=r"pip install --upgrade mistral-common.*prompt.chat_template to none"):
        prompter_for(folder)
    text = [byte + len(SPECIAL) for byte in b"Hi\n"]
    assert list(prompter_for(folder, system="Hi", chat_template="none").head) == [SPECIAL.index("<s>"), *text]
    (folder / "chat_template.jinja").write_text(tiny.CHATML)
    assert prompter_for(folder).head[:2] == (SPECIAL.index("<s>"), SPECIAL.index("<|im_start|>"))


def test_a_tokenizer_that_cannot_be_converted_names_the_way_out(monkeypatch):
    folder = with_tekken(alone=True)
    (folder / "tekken.json").write_text("{}")
    with pytest.raises(StudyError, match=r"cannot convert .*tokenizer.json"):
        prompter_for(folder)
    (folder / "tekken.json").rename(folder / "tokenizer.model.v3")
    with pytest.raises(StudyError, match=r"only in mistral-common's format.*tokenizer.json"):
        prompter_for(folder)
    (folder / "tokenizer_config.json").write_text("{}")
    monkeypatch.setattr(
        tiny.tf.AutoTokenizer, "from_pretrained", Mock(return_value=type("MistralCommonBackend", (), {})())
    )
    with pytest.raises(StudyError, match="uninstall mistral-common"):
        prompter_for(folder)
