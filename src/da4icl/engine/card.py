"""Reads a model's tokenizer, chat template and shape once, so that later jobs need not import Transformers."""

import json
import re
from collections.abc import Iterator
from datetime import datetime
from pathlib import Path
from typing import Any

from jinja2 import TemplateError
from tokenizers import Tokenizer

from da4icl.engine import quantizing
from da4icl.engine.loading import model_folder, parameter_counts, quiet_transformers, without_weights
from da4icl.engine.lock import LockedModel
from da4icl.errors import StudyError
from da4icl.prompt import ModelCard

SYSTEM, USER, ANSWER = "DA4ICLSYSTEMTEXT", "DA4ICLUSERTEXT", "DA4ICLANSWERTEXT"
NO_THINKING: dict[str, Any] = {"enable_thinking": False, "thinking": False}  # templates differ in the name
TEMPLATE_DATE = datetime(2024, 7, 26)  # Llama 3.1's own default
# Templates take no functions as arguments, so a macro stands in for the one that reads the clock.
_DATE_CODES = "".join(f" | replace('%{code}', '{TEMPLATE_DATE.strftime('%' + code)}')" for code in "aAbBdHIjmMpSyY")
FIXED_CLOCK = "{%- macro strftime_now(format) -%}{{ format | replace('%-', '%')" + _DATE_CODES + " }}{%- endmacro -%}"
TEKKEN = "tekken.json"
WITH_TOKENIZER_JSON = "A copy of the model that has tokenizer.json and tokenizer_config.json works as model.name."


def _render(tokenizer: Any, messages: list[dict[str, str]], **options: Any) -> str:
    template, date = FIXED_CLOCK + tokenizer.get_chat_template(), TEMPLATE_DATE.strftime("%d %b %Y")
    try:
        return str(
            tokenizer.apply_chat_template(messages, tokenize=False, chat_template=template, date_string=date, **options)
        )
    except TemplateError:
        return ""


def _turn(tokenizer: Any, messages: list[dict[str, str]]) -> str:
    """From the end of the user's text to where the assistant's answer begins, past any thinking."""
    opened = _render(tokenizer, messages, add_generation_prompt=True, **NO_THINKING).partition(USER)[2]
    whole = _render(tokenizer, [*messages, {"role": "assistant", "content": ANSWER}], **NO_THINKING)
    answered = found[1] if (found := re.search(f"{USER}(.*){ANSWER}", whole, re.DOTALL)) else ""
    # One template closes its thoughts only in the first form; another names its final channel only in the second.
    if turn := opened if opened.startswith(answered) and not opened.rstrip().endswith("<think>") else answered:
        return turn
    raise StudyError("The model's chat template has no turn for the assistant. Set prompt.answer_turn to user.")


def _frame(tokenizer: Any, answer_turn: str) -> tuple[str, str, str]:
    """What the chat template puts before the system text, before the user's text, and before an assistant's answer."""
    with_system = [{"role": "system", "content": SYSTEM}, {"role": "user", "content": USER}]
    answers = answer_turn == "assistant"
    for messages in (with_system, [{"role": "user", "content": f"{SYSTEM}\n\n{USER}"}]):
        text = _render(tokenizer, messages, **NO_THINKING if answers else {})
        if found := re.match(f"(.*){SYSTEM}(.*?){USER}", text, re.DOTALL):
            return found[1], found[2], _turn(tokenizer, messages) if answers else ""
    raise StudyError("The model's chat template takes no plain user message. Set prompt.chat_template to none.")


def _end_tokens(folder: Path, config: Any, tokenizer: Any) -> list[int]:
    """Each of four places may name some that the others lack."""
    from transformers import GenerationConfig

    sources = [tokenizer, config, config.get_text_config()]
    sources += [GenerationConfig.from_pretrained(folder)] if (folder / "generation_config.json").exists() else []
    named: Iterator[Any] = (getattr(source, "eos_token_id", None) for source in sources)
    return sorted({token for ends in named if ends is not None for token in (ends if type(ends) is list else [ends])})


def _cache_width(config: Any) -> int:
    """The mean over the blocks, whose heads may differ."""
    from da4icl.engine.needs import block_configs

    widths = []
    for block in block_configs(config):
        heads = getattr(block, "num_attention_heads", 1)
        head_width = getattr(block, "head_dim", None) or block.hidden_size // heads
        widths.append(2 * (getattr(block, "num_key_value_heads", None) or heads) * head_width)
    return int(sum(widths) // len(widths))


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


def _from_tekken(model: LockedModel, file: Path, chat_template: bool) -> Any:
    """Mistral's own format, converted. AutoTokenizer would leave out its first token and its chat template."""
    try:
        from transformers.integrations.mistral import convert_tekken_tokenizer

        tokenizer = convert_tekken_tokenizer(str(file))
    except (ImportError, ValueError, KeyError) as error:
        cause = str(error).strip().partition("\n")[0]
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


def _tokenizer(model: LockedModel, folder: Path, config: Any, chat_template: bool) -> Any:
    """One of the `tokenizers` library, also where Transformers would rather take mistral-common's."""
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


def describe(model: LockedModel, chat_template: bool, answer_turn: str = "user") -> tuple[ModelCard, str]:
    """The model's card, and its tokenizer as JSON for the `tokenizers` library."""
    from transformers import AutoConfig

    from da4icl.engine.needs import needs_of

    quiet_transformers()
    folder = model_folder(model, weights=False)
    try:
        whole_config = AutoConfig.from_pretrained(folder, trust_remote_code=False)
        config = whole_config.get_text_config()
        (parameters, linear, experts), cache_width = parameter_counts(whole_config), _cache_width(config)
        needs = needs_of(without_weights(whole_config))
        tokenizer = _tokenizer(model, folder, whole_config, chat_template)
        spec = json.loads(tokenizer.backend_tokenizer.to_str())
        end_tokens = _end_tokens(folder, whole_config, tokenizer)
    except (OSError, ValueError, AttributeError, RuntimeError, KeyError, ImportError) as error:
        raise StudyError(
            f"Transformers cannot use {model.name} as a decoder with a fast tokenizer: {str(error).splitlines()[0]} "
            "Set model.name to a causal language model with its tokenizer."
        ) from None
    quantizing.check_usable(model, whole_config)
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
        before, between, turn = _frame(tokenizer, answer_turn)
        opening = tokenizer.encode(before.rstrip(" "), add_special_tokens=False)
    else:
        before, between, turn = " " if leading_space else "", "\n", ""
        opening = [bos] if tokenizer.encode("a")[:1] == [bos] else []

    card = ModelCard(
        blocks=config.num_hidden_layers,
        width=config.hidden_size,
        cache_width=cache_width,
        context=getattr(config, "max_position_embeddings", None),
        parameters=parameters,
        opening=opening,
        system_indent=before[len(before.rstrip(" ")) :],
        middle=pieces.encode(between.rstrip(" ")).ids,
        user_indent=between[len(between.rstrip(" ")) :],
        end_tokens=end_tokens,
        turn=pieces.encode(turn.rstrip(" ")).ids,
        answer_indent=turn[len(turn.rstrip(" ")) :],
        linear_parameters=linear,
        expert_parameters=experts,
        stored_bits=quantizing.stored_bits(whole_config),
        suits_flash=needs.suits_flash,
        dense_heads=needs.dense_heads,
    )
    return card, pieces.to_str()
