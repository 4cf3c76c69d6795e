"""Tiny Hugging Face models with random weights, saved as the hub has them."""

import string

import tokenizers
import torch
import transformers

VOCABULARY = 320
TEXT = (
    "The tide came in over the flats, and the boats lifted one after another from the mud. "
    "By noon the wind had turned, so nobody went out, and the nets were mended on the quay.\n"
)
TEMPLATE = "{% for m in messages %}<s>{{ m.role }}: {{ m.content }}</s>{% endfor %}"
_TOKENS = {"vocab_size": VOCABULARY, "bos_token_id": 0, "eos_token_id": 1, "pad_token_id": 2}
_STACKS = {
    f"{side}_{name}": size
    for side in ("encoder", "decoder")
    for name, size in {"layers": 2, "attention_heads": 4, "ffn_dim": 96}.items()
}
SIZES = _TOKENS | {
    "hidden_size": 64,
    "intermediate_size": 96,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "max_position_embeddings": 64,
}


def make_tokenizer():
    """Each token is ASCII, so whatever a random model says is valid text."""
    tokenizer = tokenizers.Tokenizer(tokenizers.models.BPE())
    tokenizer.pre_tokenizer = tokenizers.pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.decoder = tokenizers.decoders.ByteLevel()
    trainer = tokenizers.trainers.BpeTrainer(
        vocab_size=VOCABULARY,
        special_tokens=["<s>", "</s>", "<pad>"],
        show_progress=False,
    )
    syllables = [f" {a}{b}" for a in string.ascii_letters for b in "aeiou"]
    tokenizer.train_from_iterator([TEXT, string.printable, *syllables], trainer)
    return transformers.PreTrainedTokenizerFast(
        tokenizer_object=tokenizer, bos_token="<s>", eos_token="</s>", chat_template=TEMPLATE
    )


def save(folder, loader, config, dtype=torch.float32):
    """Returns the model in float32. Its weights are large enough for attention to matter."""
    torch.manual_seed(0)
    model = loader.from_config(config)
    with torch.no_grad():
        for weight in model.parameters():
            if weight.dim() > 1:
                weight.normal_(std=0.1)
            else:
                weight.add_(0.1 * torch.randn_like(weight))
    model.to(dtype).save_pretrained(folder)
    make_tokenizer().save_pretrained(folder)
    return loader.from_pretrained(folder, dtype=torch.float32).requires_grad_(False)


def save_causal(folder, kind="llama", dtype=torch.float32, **options):
    config = transformers.AutoConfig.for_model(kind, **SIZES | options)
    return save(folder, transformers.AutoModelForCausalLM, config, dtype)


def save_text_to_text(folder, kind):
    sizes = {"d_kv": 16, "d_ff": 96, "num_layers": 2, "num_heads": 4, "decoder_start_token_id": 2}
    if kind == "bart":
        sizes = {"max_position_embeddings": 64, "forced_eos_token_id": None, **_STACKS}
    elif kind == "flan-t5":
        kind = "t5"
        sizes |= {"feed_forward_proj": "gated-gelu", "tie_word_embeddings": False}
    config = transformers.AutoConfig.for_model(kind, **_TOKENS, d_model=64, **sizes)
    return save(folder, transformers.AutoModelForSeq2SeqLM, config)


def save_whisper(folder):
    """It hears one second. Returns the model and its feature extractor."""
    ids = {"decoder_start_token_id": 310, **_TOKENS}
    config = transformers.WhisperConfig(
        d_model=64, max_source_positions=50, max_target_positions=32, **ids, **_STACKS
    )
    model = save(folder, transformers.AutoModelForSpeechSeq2Seq, config)
    del ids["vocab_size"]
    model.generation_config = transformers.GenerationConfig(
        **ids,
        is_multilingual=True,
        lang_to_id={"<|en|>": 311, "<|de|>": 312, "<|fr|>": 313},
        task_to_id={"transcribe": 314, "translate": 315},
        no_timestamps_token_id=VOCABULARY - 1,
        suppress_tokens=[*range(0, 310, 2), 1, *range(310, VOCABULARY)],
        begin_suppress_tokens=list(range(5, 310, 2)),
    )
    model.generation_config.save_pretrained(folder)
    extractor = transformers.WhisperFeatureExtractor(chunk_length=1)
    extractor.save_pretrained(folder)
    return model, extractor
