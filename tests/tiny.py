"""Tiny random models with a tokenizer, built on the spot."""

import torch
import transformers as tf
from tokenizers import Tokenizer, decoders, models, pre_tokenizers, trainers

from da4icl.settings import PromptSettings

CHATML = (
    "{{ bos_token }}{% for m in messages %}"
    "{{ '<|im_start|>' + m.role + '\n' + m.content + '<|im_end|>\n' }}{% endfor %}"
)
WORDS = (
    "the boy girl mother stool cookie jar sink water dishes window is falling drying taking spilling and uh um "
    "there she he it a on over well plate floor curtain"
).split()
VOCABULARY = 600
SHAPE = {
    "vocab_size": VOCABULARY,
    "hidden_size": 32,
    "intermediate_size": 48,
    "num_hidden_layers": 4,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "max_position_embeddings": 4096,
    "initializer_range": 0.2,  # large enough that an edit moves the margin far beyond the tolerance
    "bos_token_id": 0,
    "eos_token_id": 2,
    "pad_token_id": 2,
}
LONGROPE = {"rope_type": "longrope", "rope_theta": 1e4, "short_factor": [1.0] * 4, "long_factor": [1.0, 2.0, 4.0, 8.0]}
CONFIGS = {
    "llama": lambda: tf.LlamaConfig(**SHAPE),
    "qwen2": lambda: tf.Qwen2Config(**SHAPE),
    "qwen3": lambda: tf.Qwen3Config(**SHAPE, head_dim=8),
    "mistral": lambda: tf.MistralConfig(**SHAPE, sliding_window=40),
    "gemma2": lambda: tf.Gemma2Config(
        **SHAPE, head_dim=8, sliding_window=40, final_logit_softcapping=3.0, attn_logit_softcapping=0.5
    ),
    "gemma3": lambda: tf.Gemma3TextConfig(**SHAPE, head_dim=8, sliding_window=40),
    "phi3": lambda: tf.Phi3Config(**SHAPE, original_max_position_embeddings=256, rope_parameters=dict(LONGROPE)),
    "gpt2": lambda: tf.GPT2Config(
        vocab_size=VOCABULARY,
        n_embd=32,
        n_layer=4,
        n_head=4,
        n_positions=4096,
        initializer_range=0.15,
        bos_token_id=0,
        eos_token_id=2,
    ),
    "gemma4": lambda: tf.Gemma4TextConfig(
        **SHAPE | {"num_hidden_layers": 6, "head_dim": 8, "global_head_dim": 16, "num_kv_shared_layers": 2},
        hidden_size_per_layer_input=8,
        vocab_size_per_layer_input=VOCABULARY,
        sliding_window=40,
        layer_types=["sliding_attention", "full_attention"] * 3,
    ),
    "gpt-oss": lambda: tf.GptOssConfig(
        **SHAPE, head_dim=8, sliding_window=40, num_local_experts=4, num_experts_per_tok=2
    ),
    # Its blocks return tuples, and its attention is its own.
    "bloom": lambda: tf.BloomConfig(vocab_size=VOCABULARY, hidden_size=32, n_layer=4, n_head=4, initializer_range=0.2),
}

VISION = {"hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2}
SCALED_YARN = {
    "rope_type": "yarn",
    "rope_theta": 1e4,
    "factor": 256.0,
    "original_max_position_embeddings": 16,
    "llama_4_scaling_beta": 0.1,
}
# For what is not the engine's arithmetic: loading, end tokens and LoRA.
FURTHER = {
    "smollm3": lambda: tf.SmolLM3Config(**SHAPE),
    "olmo2": lambda: tf.Olmo2Config(**SHAPE),
    "qwen3-moe": lambda: tf.Qwen3MoeConfig(**SHAPE, moe_intermediate_size=16, num_experts=4, num_experts_per_tok=2),
    "gemma3-images": lambda: tf.Gemma3Config(
        text_config=CONFIGS["gemma3"]().to_dict(),
        vision_config=VISION | {"image_size": 16, "patch_size": 8},
        mm_tokens_per_image=4,
        eos_token_id=[2, 7],
    ),
    "mistral3": lambda: tf.Mistral3Config(
        text_config=tf.MistralConfig(**SHAPE, head_dim=8, sliding_window=None).to_dict(),
        vision_config=VISION | {"model_type": "pixtral", "head_dim": 8},
        tie_word_embeddings=False,
    ),
    # It scales its queries by their position, here from the 16th on.
    "ministral3": lambda: tf.Mistral3Config(
        text_config=tf.Ministral3Config(**SHAPE, head_dim=8, rope_parameters=dict(SCALED_YARN)).to_dict(),
        vision_config=VISION | {"model_type": "pixtral", "head_dim": 8},
    ),
    "gemma4-images": lambda: tf.Gemma4Config(
        text_config=CONFIGS["gemma4"]().to_dict(),
        vision_config=VISION | {"num_key_value_heads": 2, "head_dim": 8, "position_embedding_size": 8},
    ),
}


def tokenizer(chat_template=CHATML):
    backend = Tokenizer(models.BPE())
    backend.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    backend.decoder = decoders.ByteLevel()
    prompt = PromptSettings()
    trainer = trainers.BpeTrainer(
        vocab_size=VOCABULARY,
        special_tokens=["<s>", "<|im_start|>", "<|im_end|>"],
        initial_alphabet=pre_tokenizers.ByteLevel.alphabet(),
        show_progress=False,
    )
    backend.train_from_iterator(
        [" ".join(WORDS)] * 5 + [prompt.demo, prompt.query, " Alzheimer HEALTHY"] * 3 + [prompt.system], trainer
    )
    return tf.PreTrainedTokenizerFast(
        tokenizer_object=backend, bos_token="<s>", eos_token="<|im_end|>", chat_template=chat_template
    )


def save_model(folder, family="llama", seed=0, chat_template=CHATML, **changes):
    torch.manual_seed(seed)
    config = (CONFIGS | FURTHER)[family]()
    config.update(changes)
    kind = tf.AutoModelForImageTextToText if config.model_type == "mistral3" else tf.AutoModelForCausalLM
    kind.from_config(config).save_pretrained(folder)
    tokenizer(chat_template).save_pretrained(folder)
    return folder


def save_encoder(folder):
    torch.manual_seed(0)
    vocabulary = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", ".", *WORDS]
    tf.BertTokenizer(vocab={word: number for number, word in enumerate(vocabulary)}).save_pretrained(folder)
    config = tf.BertConfig(
        vocab_size=len(vocabulary), hidden_size=32, num_hidden_layers=1, num_attention_heads=2, intermediate_size=32
    )
    tf.BertModel(config).save_pretrained(folder)
    return folder
