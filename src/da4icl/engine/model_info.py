"""Reads a model's tokenizer, chat template and shape once, so that later jobs need not import Transformers."""

import json
import re
from datetime import datetime
from pathlib import Path
from typing import Any

from jinja2 import TemplateError
from tokenizers import Tokenizer

from da4icl.engine import loading
from da4icl.engine.lock import LockedModel, model_folder
from da4icl.errors import StudyError
from da4icl.prompt import ModelInfo

# These stand for the texts while a chat template is rendered, so that its own parts can be cut out around them.
SYSTEM, USER, ANSWER = "DA4ICLSYSTEMTEXT", "DA4ICLUSERTEXT", "DA4ICLANSWERTEXT"
NO_THINKING: dict[str, Any] = {"enable_thinking": False, "thinking": False}  # templates differ in the name
TEMPLATE_DATE = datetime(2024, 7, 26)  # Llama 3.1's own default
# Templates take no functions as arguments, so a macro stands in for the one that reads the clock.
_DATE_CODES = "".join(f" | replace('%{code}', '{TEMPLATE_DATE.strftime('%' + code)}')" for code in "aAbBdHIjmMpSyY")
FIXED_CLOCK = "{%- macro strftime_now(format) -%}{{ format | replace('%-', '%')" + _DATE_CODES + " }}{%- endmacro -%}"
TEKKEN = "tekken.json"
WITH_TOKENIZER_JSON = "A copy of the model that has tokenizer.json and tokenizer_config.json works as model.name."
# For each part of a tokenizer that may put a space before a text: its setting for that, and the value that is off.
_LEADING_SPACE_SWITCHES = {
    "Metaspace": ("prepend_scheme", "never"),
    "Prepend": ("prepend", ""),
    "ByteLevel": ("add_prefix_space", False),
}

_Messages = list[dict[str, str]]


def _render(tokenizer: Any, messages: _Messages, **options: Any) -> str:
    """Messages in the chat template, on a fixed date. The text is empty if the template refuses them."""
    template = FIXED_CLOCK + tokenizer.get_chat_template()
    date = TEMPLATE_DATE.strftime("%d %b %Y")
    try:
        return str(
            tokenizer.apply_chat_template(messages, tokenize=False, chat_template=template, date_string=date, **options)
        )
    except TemplateError:
        return ""


def _assistant_turn(tokenizer: Any, messages: _Messages) -> str:
    """The template's text from the end of the user's to where the assistant's answer begins, past any thinking."""
    _, _, open_turn = _render(tokenizer, messages, add_generation_prompt=True, **NO_THINKING).partition(USER)
    dialogue = _render(tokenizer, [*messages, {"role": "assistant", "content": ANSWER}], **NO_THINKING)
    match = re.search(f"{USER}(?P<turn>.*){ANSWER}", dialogue, re.DOTALL)
    answered_turn = match["turn"] if match else ""
    # One template closes its thoughts only in the first form; another names its final channel only in the second.
    open_turn_is_whole = open_turn.startswith(answered_turn) and not open_turn.rstrip().endswith("<think>")
    turn = open_turn if open_turn_is_whole else answered_turn
    if not turn:
        raise StudyError("The model's chat template has no turn for the assistant. Set prompt.answer_turn to user.")
    return turn


def _chat_frame(tokenizer: Any, answer_turn: str) -> tuple[str, str, str]:
    """What the chat template puts before the system text, the user's text, and an answer in the assistant's turn.

    Where it has no system turn, the system text leads the user's.
    """
    with_system_turn = [{"role": "system", "content": SYSTEM}, {"role": "user", "content": USER}]
    without_system_turn = [{"role": "user", "content": f"{SYSTEM}\n\n{USER}"}]
    assistant_answers = answer_turn == "assistant"
    options = NO_THINKING if assistant_answers else {}
    for messages in (with_system_turn, without_system_turn):
        text = _render(tokenizer, messages, **options)
        if match := re.match(f"(.*){SYSTEM}(.*?){USER}", text, re.DOTALL):
            before_system, before_user = match.groups()
            return before_system, before_user, _assistant_turn(tokenizer, messages) if assistant_answers else ""
    raise StudyError("The model's chat template takes no plain user message. Set prompt.chat_template to none.")


def _split_indent(text: str) -> tuple[str, str]:
    """A text without the spaces at its end, and those spaces, which belong to the next word's token."""
    body = text.rstrip(" ")
    return body, text[len(body) :]


def _end_tokens(folder: Path, config: Any, tokenizer: Any) -> list[int]:
    """The tokens that end an answer. Each of four places may name some that the others lack."""
    from transformers import GenerationConfig

    sources = [tokenizer, config, config.get_text_config()]
    if (folder / "generation_config.json").exists():
        sources.append(GenerationConfig.from_pretrained(folder))
    tokens: set[int] = set()
    for source in sources:
        token_or_tokens = getattr(source, "eos_token_id", None)
        if isinstance(token_or_tokens, list):
            tokens.update(token_or_tokens)
        elif token_or_tokens is not None:
            tokens.add(token_or_tokens)
    return sorted(tokens)


def _cache_width(config: Any) -> int:
    """The numbers that a layer caches for each token: the mean over the layers, whose heads may differ."""
    from da4icl.engine.layers import layer_configs

    widths = []
    for layer in layer_configs(config):
        heads = getattr(layer, "num_attention_heads", 1)
        key_heads = getattr(layer, "num_key_value_heads", None) or heads
        head_width = getattr(layer, "head_dim", None) or layer.hidden_size // heads
        widths.append(2 * key_heads * head_width)
    return int(sum(widths) // len(widths))


def _drop_leading_space(part: Any) -> bool:
    """Stops a part of a tokenizer's JSON from putting a space before each text, and says whether it did so."""
    if isinstance(part, list):
        had_space = [_drop_leading_space(item) for item in part]  # a list, since every item must be visited
        return any(had_space)
    if not isinstance(part, dict):
        return False
    if part.get("type") not in _LEADING_SPACE_SWITCHES:
        return _drop_leading_space(list(part.values()))
    setting, off = _LEADING_SPACE_SWITCHES[part["type"]]
    was_on = bool(part.get(setting) != off)
    part[setting] = off
    return was_on


def _tokenizer_for_pieces(spec: dict[str, Any]) -> tuple[Tokenizer, bool]:
    """A tokenizer that adds nothing to a piece of a prompt, and whether the model's own puts a space before a text."""
    spec |= {"truncation": None, "padding": None, "post_processor": None}
    has_leading_space = _drop_leading_space([spec["normalizer"], spec["pre_tokenizer"]])
    for token in spec["added_tokens"]:
        # Some control tokens, such as <think>, are not flagged, and a transcript could then spell them.
        if re.fullmatch(r"<.+>|\[.+\]", token["content"]):
            token["special"] = True
    return Tokenizer.from_str(json.dumps(spec)), has_leading_space


def _from_tekken(model: LockedModel, file: Path, chat_template: bool) -> Any:
    """A tokenizer from Mistral's own format. AutoTokenizer would leave out its first token and its chat template."""
    try:
        from transformers.integrations.mistral import convert_tekken_tokenizer

        tokenizer = convert_tekken_tokenizer(str(file))
    except (ImportError, ValueError, KeyError) as error:
        cause, _, _ = str(error).strip().partition("\n")
        raise StudyError(
            f"Transformers cannot convert the {TEKKEN} of {model.name} ({type(error).__name__}: {cause}). "
            f"Run `pip install --upgrade transformers mistral-common`. {WITH_TOKENIZER_JSON}"
        ) from None
    if chat_template and not tokenizer.chat_template:
        raise StudyError(
            f"{model.name} has only {TEKKEN}, whose chat template comes from mistral-common. Run `pip install "
            f"--upgrade mistral-common`, or set prompt.chat_template to none. {WITH_TOKENIZER_JSON}"
        )
    tokenizer.add_bos_token = True
    return tokenizer


def _load_tokenizer(model: LockedModel, folder: Path, config: Any, chat_template: bool) -> Any:
    """The model's tokenizer on the `tokenizers` library, also where Transformers would rather take mistral-common's."""
    from transformers import AutoTokenizer

    if not any((folder / name).exists() for name in ("tokenizer.json", "tokenizer_config.json")):
        if (folder / TEKKEN).exists():
            return _from_tekken(model, folder / TEKKEN, chat_template)
        if any(folder.glob("tokenizer.model.v*")):
            raise StudyError(f"{model.name} has its tokenizer only in mistral-common's format. {WITH_TOKENIZER_JSON}")
    options = {"mistral_format": False} if (folder / TEKKEN).exists() else {}
    if config.model_type == "mistral3":
        options["fix_mistral_regex"] = True  # some come with a pattern that splits words as the model never saw them
    tokenizer = AutoTokenizer.from_pretrained(folder, trust_remote_code=False, **options)
    if type(tokenizer).__name__.startswith("MistralCommon"):
        raise StudyError(
            f"Transformers takes the tokenizer of {model.name} from mistral-common, which cannot tokenise a prompt in "
            f"pieces. Upgrade Transformers, or uninstall mistral-common. {WITH_TOKENIZER_JSON}"
        )
    return tokenizer


def describe(model: LockedModel, chat_template: bool, answer_turn: str = "user") -> tuple[ModelInfo, str]:
    """The model's shape and chat template, and its tokenizer as JSON for the `tokenizers` library."""
    from transformers import AutoConfig

    from da4icl.engine import attention

    loading.quiet_transformers()
    folder = model_folder(model, weights=False)
    try:
        config = AutoConfig.from_pretrained(folder, trust_remote_code=False)
        text_config = config.get_text_config()
        network = loading.without_weights(config)
        counts = loading.parameter_counts(network)
        cache_width = _cache_width(text_config)
        tokenizer = _load_tokenizer(model, folder, config, chat_template)
        spec = json.loads(tokenizer.backend_tokenizer.to_str())
        end_tokens = _end_tokens(folder, config, tokenizer)
    except (OSError, ValueError, AttributeError, RuntimeError, KeyError, ImportError) as error:
        raise StudyError(
            f"Transformers cannot use {model.name} as a decoder with a fast tokenizer: {str(error).splitlines()[0]} "
            "Set model.name to a causal language model with its tokenizer."
        ) from None
    loading.check_quantization(model, config)
    if len(spec["model"]["vocab"]) <= len(spec["added_tokens"]):
        raise StudyError(f"{model.name} has no tokenizer files. Save the tokenizer beside the weights.")
    piece_tokenizer, has_leading_space = _tokenizer_for_pieces(spec)

    if chat_template and tokenizer.chat_template:
        before_system, before_user, before_answer = _chat_frame(tokenizer, answer_turn)
        opening_text, system_indent = _split_indent(before_system)
        opening = tokenizer.encode(opening_text, add_special_tokens=False)
    else:
        before_user, before_answer = "\n", ""
        system_indent = " " if has_leading_space else ""
        bos = tokenizer.bos_token_id
        opening = [bos] if tokenizer.encode("a")[:1] == [bos] else []
    middle_text, user_indent = _split_indent(before_user)
    turn_text, answer_indent = _split_indent(before_answer)

    info = ModelInfo(
        layers=text_config.num_hidden_layers,
        width=text_config.hidden_size,
        cache_width=cache_width,
        context=getattr(text_config, "max_position_embeddings", None),
        parameters=counts.total,
        opening=opening,
        system_indent=system_indent,
        middle=piece_tokenizer.encode(middle_text).ids,
        user_indent=user_indent,
        end_tokens=end_tokens,
        turn=piece_tokenizer.encode(turn_text).ids,
        answer_indent=answer_indent,
        linear_parameters=counts.linear,
        expert_parameters=counts.experts,
        stored_bits=loading.stored_bits(config),
        suits_flash=attention.suits_flash(network),
        dense_heads=attention.dense_heads(network),
    )
    return info, piece_tokenizer.to_str()
