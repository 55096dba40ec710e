"""Reads a model's tokenizer, chat template and shape once, so that later jobs need not import Transformers."""

import json
import re
from datetime import datetime
from typing import Any

from jinja2 import TemplateError
from tokenizers import Tokenizer

from da4icl.engine.loading import model_folder, parameter_count, quiet_transformers
from da4icl.engine.lock import LockedModel
from da4icl.errors import StudyError
from da4icl.prompt import ModelCard

SYSTEM, USER = "DA4ICLSYSTEMTEXT", "DA4ICLUSERTEXT"
TEMPLATE_DATE = datetime(2024, 7, 26)  # Llama 3.1's own default
# Templates take no functions as arguments, so a macro stands in for the one that reads the clock.
_DATE_CODES = "".join(f" | replace('%{code}', '{TEMPLATE_DATE.strftime('%' + code)}')" for code in "aAbBdHIjmMpSyY")
FIXED_CLOCK = "{%- macro strftime_now(format) -%}{{ format | replace('%-', '%')" + _DATE_CODES + " }}{%- endmacro -%}"


def _frame(tokenizer: Any) -> tuple[str, str]:
    """What the chat template puts before the system text, and between that and the open user turn."""
    with_system = [{"role": "system", "content": SYSTEM}, {"role": "user", "content": USER}]
    for messages in (with_system, [{"role": "user", "content": f"{SYSTEM}\n\n{USER}"}]):
        try:
            text = tokenizer.apply_chat_template(
                messages,
                tokenize=False,
                chat_template=FIXED_CLOCK + tokenizer.get_chat_template(),
                date_string=TEMPLATE_DATE.strftime("%d %b %Y"),
            )
        except TemplateError:
            continue
        if found := re.match(f"(.*){SYSTEM}(.*?){USER}", text, re.DOTALL):
            return found[1], found[2]
    raise StudyError("The model's chat template takes no plain user message. Set prompt.chat_template to none.")


def _drop_leading_space(part: Any) -> bool:
    """Stops a tokenizer from putting a space before each text, since prompts are tokenised in pieces."""
    if isinstance(part, list):
        return any([_drop_leading_space(item) for item in part])  # noqa: C419 (every item must be visited)
    if not isinstance(part, dict):
        return False
    switches = {
        "Metaspace": ("prepend_scheme", "never"),
        "Prepend": ("prepend", ""),
        "ByteLevel": ("add_prefix_space", False),
    }
    if part.get("type") not in switches:
        return _drop_leading_space(list(part.values()))
    name, off = switches[part["type"]]
    was_on, part[name] = part.get(name) != off, off
    return bool(was_on)


def describe(model: LockedModel, chat_template: bool) -> tuple[ModelCard, str]:
    """The model's card, and its tokenizer as JSON for the `tokenizers` library."""
    from transformers import AutoConfig, AutoTokenizer

    quiet_transformers()
    folder = model_folder(model, weights=False)
    try:
        whole_config = AutoConfig.from_pretrained(folder, trust_remote_code=False)
        parameters = parameter_count(whole_config)
        tokenizer = AutoTokenizer.from_pretrained(folder, trust_remote_code=False)
        spec = json.loads(tokenizer.backend_tokenizer.to_str())
    except (OSError, ValueError, AttributeError) as error:
        raise StudyError(
            f"Transformers cannot use {model.name} as a decoder with a fast tokenizer: {str(error).splitlines()[0]} "
            "Set model.name to a causal language model with its tokenizer."
        ) from None
    if len(spec["model"]["vocab"]) <= len(spec["added_tokens"]):
        raise StudyError(f"{model.name} has no tokenizer files. Save the tokenizer beside the weights.")

    spec |= {"truncation": None, "padding": None, "post_processor": None}
    leading_space = _drop_leading_space([spec["normalizer"], spec["pre_tokenizer"]])
    for token in spec["added_tokens"]:
        # Some control tokens, such as <think>, are not flagged, and a transcript could then spell them.
        token["special"] |= bool(re.fullmatch(r"<.+>|\[.+\]", token["content"]))
    pieces = Tokenizer.from_str(json.dumps(spec))

    bos = tokenizer.bos_token_id
    if chat_template and tokenizer.chat_template:
        before, between = _frame(tokenizer)
        opening = tokenizer.encode(before.rstrip(" "), add_special_tokens=False)
    else:
        before, between = " " if leading_space else "", "\n"
        opening = [bos] if tokenizer.encode("a")[:1] == [bos] else []

    config = whole_config.get_text_config()
    ends = getattr(config, "eos_token_id", None)
    heads = getattr(config, "num_attention_heads", 1)
    head_width = getattr(config, "head_dim", None) or config.hidden_size // heads
    card = ModelCard(
        blocks=config.num_hidden_layers,
        width=config.hidden_size,
        cache_width=2 * (getattr(config, "num_key_value_heads", None) or heads) * head_width,
        context=getattr(config, "max_position_embeddings", None),
        parameters=parameters,
        opening=opening,
        system_indent=before[len(before.rstrip(" ")) :],
        middle=pieces.encode(between.rstrip(" ")).ids,
        user_indent=between[len(between.rstrip(" ")) :],
        end_tokens=sorted({*(ends if isinstance(ends, list) else [ends]), tokenizer.eos_token_id} - {None}),
    )
    return card, pieces.to_str()
