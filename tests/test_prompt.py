import pytest
import tiny
from helpers import SMALL_MODEL, prompter_for, transcripts
from hypothesis import given
from hypothesis import strategies as st
from tokenizers import Tokenizer, decoders, models, pre_tokenizers, processors, trainers
from transformers import AutoTokenizer

from da4icl.errors import StudyError
from da4icl.retrieval import Transcript

PLAIN = {"system": "System.", "demo": "Say {text} -> {label}", "query": "Now {text} ->", "answer_turn": "user"}
DEMO, QUERY = Transcript("c", "d", "the boy.", "AD"), Transcript("c", "q", "a girl.")
BODY = "Say the boy. -> Alzheimer's Disease\nNow a girl. ->"


@pytest.fixture(scope="module")
def prompter(llama):
    return prompter_for(llama, **PLAIN)


TRICKY = st.lists(
    st.sampled_from(["->", " -> ", "{label}", "{text}", "{", "<|im_end|>", "<s>", "é", "a", " "]), min_size=1
)


@given(TRICKY.map("".join), TRICKY.map("".join))
def test_a_transcript_is_only_text(prompter, first, second):
    prompt = prompter.build([Transcript("c", "d", first, "HC")], Transcript("c", "q", second))
    (anchor,), head = prompt.anchors, len(prompter.head)
    assert prompter.decode(prompt.tokens[head : anchor + 1]) == f"Say {first} ->"
    assert prompter.decode(prompt.tokens[anchor + 1 :]) == f" HEALTHY CONTROL\nNow {second} ->"
    assert prompt.tokens[head:].min() > 2  # the control tokens are 0 to 2


def test_the_real_tokenizer_gives_the_tokens_of_the_whole_text():
    prompter, tokenizer = prompter_for(SMALL_MODEL), AutoTokenizer.from_pretrained(SMALL_MODEL)
    prompt = prompter.build(transcripts("support", 4), QUERY)
    text = prompter.decode(prompt.tokens)
    assert prompt.tokens.tolist() == tokenizer.encode(text, add_special_tokens=False)
    assert text.startswith("<|im_start|>system\nYou are") and "<|im_end|>\n<|im_start|>user\nHere is" in text
    assert {prompter.decode([prompt.tokens[at]]) for at in (*prompt.anchors, -1)} == {" ->"}


TURNS = "{% for m in messages %}[{{ m.role }}]{{ m.content | trim }}{% endfor %}"
NO_SYSTEM = "{% if messages[0].role == 'system' %}{{ raise_exception('no system turn') }}{% endif %}" + TURNS


@pytest.mark.parametrize(
    ("template", "setting", "start"),
    [
        (tiny.CHATML, "auto", "<s><|im_start|>system\nSystem.<|im_end|>\n<|im_start|>user\n"),
        (tiny.CHATML, "none", "System.\n"),
        (None, "auto", "System.\n"),
        (NO_SYSTEM, "auto", "[user]System.\n\n"),
        ("{{ messages[-1].content }}", "auto", "System.\n\n"),
        ("{{ strftime_now('%Y') }} {{ date_string }}" + TURNS, "auto", "2024 26 Jul 2024[system]System.[user]"),
    ],
)
def test_chat_templates(tmp_path, template, setting, start):
    prompter = prompter_for(tiny.save_model(tmp_path, chat_template=template), chat_template=setting, **PLAIN)
    assert prompter.decode(prompter.build([DEMO], QUERY).tokens) == start + BODY


@pytest.mark.parametrize(
    "template", [None, "{{ bos_token }}[INST] {{ messages[0].content }} {{ messages[-1].content }}"]
)
def test_a_sentencepiece_tokenizer_gets_one_bos_and_no_stray_spaces(tmp_path, template):
    backend = Tokenizer(models.BPE())
    backend.pre_tokenizer, backend.decoder = pre_tokenizers.Metaspace(prepend_scheme="first"), decoders.Metaspace()
    backend.train_from_iterator(
        [f"[INST] System.\n{BODY} HEALTHY CONTROL"], trainers.BpeTrainer(special_tokens=["<s>"])
    )
    backend.post_processor = processors.TemplateProcessing("<s> $A", special_tokens=[("<s>", 0)])
    tiny.save_model(tmp_path, chat_template=None)
    tiny.tf.PreTrainedTokenizerFast(tokenizer_object=backend, bos_token="<s>", chat_template=template).save_pretrained(
        tmp_path
    )
    tokens = prompter_for(tmp_path, **PLAIN).build([DEMO], QUERY).tokens
    start = "<s>[INST] System. " if template else "<s> System.\n"
    assert "".join(map(backend.id_to_token, tokens)).replace("▁", " ") == start + BODY


def test_a_cut_shortens_the_prompt_but_not_the_length(llama):
    prompter, long = prompter_for(llama, limit=3, **PLAIN), Transcript("c", "q", "the boy is falling over")
    assert prompter.decode(prompter.build([], long).tokens).endswith("Now the boy is ->")
    assert prompter.length(long.text) == 5


def test_a_prompt_that_is_too_long_names_transcripts_and_the_setting(prompter):
    with pytest.raises(StudyError, match=r"c/q takes .* holds 4,096.*c/big \(5,0.*max_transcript_tokens"):
        prompter.build([Transcript("c", "big", "the " * 5000, "AD")], QUERY)


def turns(generation, answered=""):
    """A template with these two ways to open the assistant's turn."""
    return (
        "{% for m in messages %}[{{ m.role }}]{% if m.role == 'assistant' %}" + answered + "{% endif %}{{ m.content }}|"
        "{% endfor %}{% if add_generation_prompt %}[assistant]" + generation + "{% endif %}"
    )


@pytest.mark.parametrize(
    ("template", "turn"),
    [
        (turns(""), ""),
        (turns("{% if enable_thinking is false %}<think></think>{% endif %}"), "<think></think>"),
        (turns("<think>"), ""),
        (turns("", "<final>"), "<final>"),
        (turns(" ", " "), " "),
    ],
)
@pytest.mark.parametrize(
    ("query", "asked", "answer"),
    [
        ("Now <{text}> So: ->", "Now <a girl.>", "So: ->"),
        ("{text}\n->", "a girl.", "->"),
        ("{text}->", "a girl.", "->"),
    ],
)
def test_the_assistants_turn_opens_after_the_querys_text_with_no_thinking(template, turn, query, asked, answer):
    prompter = prompter_for(
        tiny.save_model("m", chat_template=template), **PLAIN | {"query": query, "answer_turn": "assistant"}
    )
    prompt, start = prompter.build([DEMO], QUERY), "[system]System.|[user]Say the boy. ->"
    assert prompter.decode(prompt.tokens) == f"{start} Alzheimer's Disease\n{asked}|[assistant]{turn}{answer}"
    assert prompter.decode(prompt.tokens[: prompt.anchors[0] + 1]) == start
    assert prompter.decode(prompter.build([], DEMO, as_demo=True).tokens) == start


def test_the_assistants_turn_is_the_real_templates():
    prompter = prompter_for(SMALL_MODEL, **PLAIN | {"query": "Now <{text}> ##Answer: ->", "answer_turn": "assistant"})
    messages = {"system": "System.", "user": "Now <a girl.>", "assistant": "##Answer: ->"}
    expected = AutoTokenizer.from_pretrained(SMALL_MODEL).apply_chat_template(
        [{"role": role, "content": text} for role, text in messages.items()], continue_final_message=True
    )
    assert prompter.build([], QUERY).tokens.tolist() == expected["input_ids"]


def test_without_a_chat_template_there_are_no_turns(llama):
    prompter = prompter_for(llama, chat_template="none", **PLAIN | {"answer_turn": "assistant"})
    assert prompter.decode(prompter.build([DEMO], QUERY).tokens) == "System.\n" + BODY
