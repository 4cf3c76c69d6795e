"""taper.from_pretrained on causal models, against transformers and on ExecuTorch's runner."""

import copy
import json
import sys
from pathlib import Path

import executorch.kernels.quantized  # noqa: F401
import numpy as np
import pytest
import taper
import tokenizers
import torch
import transformers
from checkpoints import SIZES, TEMPLATE, TEXT, VOCABULARY, make_tokenizer, save, save_causal
from executorch.extension.llm.runner import GenerationConfig, TextLLMRunner
from taper._pretrained import causal

WINDOW = {"sliding_window": 8}
LONGROPE = {
    "rope_type": "longrope",
    "rope_theta": 1e4,
    "short_factor": [1.5] * 8,
    "long_factor": [4.0] * 8,
}
FAMILIES = {
    "llama": {"rope_parameters": {"rope_type": "dynamic", "factor": 2.0, "rope_theta": 1e4}},
    "qwen2": {"use_sliding_window": True, "max_window_layers": 1, **WINDOW},
    "qwen3": {"head_dim": 32},
    "gemma2": {"head_dim": 16, "attn_logit_softcapping": 0.5, "final_logit_softcapping": 2.0}
    | WINDOW,
    "gemma3_text": {"head_dim": 16, "layer_types": ["sliding_attention", "full_attention"]}
    | WINDOW,
    "phi": {},
    "phi3": {"original_max_position_embeddings": 48, "rope_parameters": LONGROPE},
    "gpt2": {},
    "mixtral": {"num_local_experts": 6},
}
TOKENS = torch.randint(3, VOCABULARY, (1, 32), generator=torch.Generator().manual_seed(0))
EXPORTS = {}


@pytest.fixture
def _shared_exports(monkeypatch):
    """The export is most of `from_pretrained`'s time, and few of its options change that."""
    export = causal.export

    def once(checkpoint, *options):
        key = (*(file.read_bytes() for file in sorted(Path(checkpoint.name).iterdir())), *options)
        if key not in EXPORTS:
            EXPORTS[key] = export(checkpoint, *options)
        return EXPORTS[key]

    monkeypatch.setattr(causal, "export", once)


def shares_exports(test):
    return pytest.mark.xdist_group("llama")(pytest.mark.usefixtures("_shared_exports")(test))


def feed(program, tokens, first=0):
    return program(tokens, torch.tensor([first]))


def greedy(program, prompt, count):
    tokens = [int(feed(program, prompt).argmax())]
    for position in range(prompt.shape[1], prompt.shape[1] + count - 1):
        tokens.append(int(feed(program, torch.tensor([tokens[-1:]]), position).argmax()))
    return tokens


def error_of(program, model, tokens=TOKENS):
    """Over the logits of all tokens, fed one at a time."""
    got = torch.cat([feed(program, token[None, None], k) for k, token in enumerate(tokens[0])])
    wanted = model(tokens).logits[0]
    return float((got - wanted).norm() / wanted.norm())


@pytest.mark.parametrize("kind", FAMILIES)
def test_a_family_gives_the_logits_and_tokens_of_transformers(kind):
    model = save_causal("model", kind, **FAMILIES[kind])
    program = taper.load(taper.from_pretrained("model"))
    wanted = model(TOKENS).logits
    # The last goes back, over what a longer text left in the cache.
    for first, end in [(0, 11), (11, 12), (12, 14), (14, 31), (31, 32), (5, 9)]:
        got = feed(program, TOKENS[:, first:end], first)
        torch.testing.assert_close(got, wanted[:, end - 1])
    generated = model.generate(TOKENS[:, :5], max_new_tokens=12, eos_token_id=None)
    assert greedy(program, TOKENS[:, :5], 12) == generated[0, 5:].tolist()


@shares_exports
def test_a_chat_is_answered_as_transformers_answers_it():
    model, tokenizer = save_causal("model"), make_tokenizer()
    chat = [{"role": "user", "content": "The tide came in"}]
    prompt = tokenizer.apply_chat_template(chat, add_generation_prompt=True, return_tensors="pt")
    wanted = model.generate(**prompt, max_new_tokens=10)[0].tolist()
    answer = taper.load(taper.from_pretrained("model")).generate(chat, max_tokens=10)
    assert "".join(answer)
    assert answer.prompt_tokens + answer.tokens == wanted


@pytest.mark.parametrize(
    ("kind", "options", "chunk"),
    [
        ("lfm2", {"layer_types": ["conv", "full_attention"]}, 5),
        ("falcon_h1", {"mamba_d_ssm": 64, "mamba_n_heads": 4, "mamba_chunk_size": 16}, 1),
    ],
)
def test_convolutional_and_recurrent_state_starts_anew_at_position_0(kind, options, chunk):
    model = save_causal("model", kind, **options)
    program = taper.load(taper.from_pretrained("model"))
    assert not program.can_rewind()
    assert program.enable_dynamic_shape() == (program.get_max_seq_len() > 1) == (chunk > 1)
    for tokens in (TOKENS[:, :11], TOKENS[:, 11:22]):
        wanted = model(tokens).logits
        for first in range(0, 11, chunk):
            got = feed(program, tokens[:, first : first + chunk], first)
            torch.testing.assert_close(got, wanted[:, : first + chunk][:, -1])


def test_the_program_says_all_that_a_generator_needs():
    model = save_causal("model", max_position_embeddings=5000)
    model.generation_config.update(eos_token_id=[7, 9], do_sample=True, temperature=0.5)
    model.generation_config.save_pretrained("model")
    taper.from_pretrained(Path("model")).save("first.pte")
    program = taper.load(taper.compile("first.pte"))
    assert {name: program[name]() for name in program if name != "forward"} == {
        "get_max_seq_len": 512,
        "get_max_context_len": 4096,
        "get_vocab_size": VOCABULARY,
        "get_bos_id": 0,
        "get_eos_ids": (7, 9, 1),
        "use_kv_cache": True,
        "enable_dynamic_shape": True,
        "use_sdpa_with_kv_cache": False,
        "can_rewind": True,
    }
    assert [tuple(each.shape) for each in program.forward.inputs] == [(1, 512), (1,)]
    tokenizer = tokenizers.Tokenizer.from_buffer(program.file("tokenizer.json"))
    assert tokenizer.encode(TEXT).ids == make_tokenizer()(TEXT).input_ids
    assert json.loads(program.file("tokenizer_config.json")) == {
        "bos_token": "<s>",
        "eos_token": "</s>",
        "chat_template": TEMPLATE,
    }
    assert json.loads(program.file("generation_config.json"))["temperature"] == 0.5
    assert program.file("config.json") is None


@pytest.mark.parametrize(("gain", "bits"), [(1, np.float16), (1e5, np.uint16)])
def test_a_bfloat16_model_is_stored_as_it_is_with_a_cache_that_fits_its_values(gain, bits):
    model = save_causal("model", dtype=torch.bfloat16, tie_word_embeddings=True, hidden_size=128)
    attention = model.model.layers[1].self_attn
    attention.v_proj.weight.copy_((attention.v_proj.weight * gain).bfloat16())
    copy.deepcopy(model).bfloat16().save_pretrained("model")
    compiled = taper.from_pretrained("model")
    assert compiled.report["weight_bytes"] < 2.05 * model.num_parameters()
    program = taper.load(compiled)
    assert {each.dtype for each in program.snapshot().values()} == {np.dtype(bits)}
    assert error_of(program, model) < torch.finfo(torch.half if gain == 1 else torch.bfloat16).eps


def test_experts_are_quantized_and_their_routers_are_not():
    model = save_causal("model", "mixtral", num_local_experts=16, num_hidden_layers=1)
    compiled = taper.from_pretrained("model", quantize="int8")
    matrices = sum(each.numel() for each in model.parameters() if each.dim() > 1)
    assert compiled.report["quantized"]["bytes_before"] == 4 * (matrices - 16 * 64)
    assert compiled.report["weight_bytes"] < 0.3 * 4 * matrices
    program = taper.load(compiled)
    assert error_of(program, model) < 0.1
    step = program.profile(TOKENS[:, :1], torch.tensor([0])).report["profile"]
    weights_read = sum(node["flops"] for node in step if node["module"].endswith("experts")) / 2
    assert weights_read == pytest.approx(2 * (3 * 64 * 96), rel=0.1)  # Of 2 experts in the 16.


@shares_exports
def test_modules_can_be_kept_and_the_error_limited():
    save_causal("model")
    report = taper.from_pretrained("model", max_error=0.05, keep="lm_head").report["quantized"]
    assert report["output_error"] <= 0.05
    assert 0 < report["weights"] <= 15  # Of 16.


@shares_exports
def test_calibrating_on_text_files_lowers_the_error_on_such_text():
    model = save_causal("model")
    Path("notepad.txt").write_text(TEXT * 8, encoding="utf-16", newline="\r\n")
    plain = taper.from_pretrained("model", quantize="int4")
    fitted = taper.from_pretrained("model", quantize="int4", calibrate=["notepad.txt"])
    assert fitted.report["quantized"]["calibrated"]
    assert fitted.report["quantized"]["samples"] >= 8
    text = make_tokenizer()(TEXT, return_tensors="pt").input_ids[:, 3:60]
    errors = [error_of(taper.load(each), model, text) for each in (plain, fitted)]
    assert errors[1] < 0.8 * errors[0]


@shares_exports
@pytest.mark.parametrize(
    ("kind", "backend", "quantize"),
    [
        ("llama", "portable", None),
        ("llama", "portable", "int4"),
        ("llama", "xnnpack", None),
        ("llama", "xnnpack", "int8"),
        ("mixtral", "portable", "int8"),
    ],
)
def test_executorchs_runner_generates_the_same_text(kind, backend, quantize):
    save_causal("model", kind)
    tokenizer = make_tokenizer()
    compiled = taper.from_pretrained("model", backend=backend, quantize=quantize)
    # Unlike the CPU engine, the reference rounds no activations that ExecuTorch would not.
    program = taper.load(compiled, device="reference")
    prompt = "The tide came in"
    tokens = greedy(program, tokenizer(prompt, return_tensors="pt").input_ids, 10)

    pieces = []
    config = GenerationConfig(echo=False, max_new_tokens=10, temperature=0.0)
    runner = TextLLMRunner(str(compiled.path), "model/tokenizer.json")
    runner.generate(prompt, config, pieces.append)
    assert "".join(pieces) == tokenizer.decode(tokens)


def test_a_model_without_a_tokenizer_takes_tokens():
    save_causal("model").save_pretrained("bare")
    with pytest.warns(UserWarning, match="has no tokenizer"):
        assert taper.load(taper.from_pretrained("bare")).file("tokenizer.json") is None


def test_wrong_options_get_clear_errors():
    save_causal("model")
    Path("empty.txt").touch()
    Path("binary.txt").write_bytes(bytes(range(256)) * 8)
    for kind, text, options in [
        (taper.InvalidArgumentError, "65 tokens is past the limit of 'model', 64", {"context": 65}),
        (taper.InvalidArgumentError, "at least 2 tokens", {"context": 0}),
        (taper.InvalidArgumentError, "not 'int8', 'int4'", {"quantize": "q4"}),
        (taper.InvalidArgumentError, "need quantize or max_error", {"calibrate": "a.txt"}),
        (taper.InvalidArgumentError, "no language", {"language": "en"}),
        (taper.FileError, "no file .*a.txt", {"quantize": "int4", "calibrate": "a.txt"}),
        (taper.InvalidFileError, "has no text", {"quantize": "int4", "calibrate": "empty.txt"}),
        (taper.InvalidFileError, "not text", {"quantize": "int4", "calibrate": "binary.txt"}),
    ]:
        with pytest.raises(kind, match=text):
            taper.from_pretrained("model", **options)


def test_what_is_no_model_that_generates_is_refused(monkeypatch):
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    save("bert", transformers.AutoModelForMaskedLM, transformers.BertConfig(**SIZES))
    save_causal("mpt", "mpt")
    save_causal("cut")
    Path("cut/model.safetensors").write_bytes(Path("cut/model.safetensors").read_bytes()[:5000])
    config = save_causal("deeper").config
    config.num_hidden_layers += 1
    config.save_pretrained("deeper")
    for kind, text, name in [
        (taper.FileError, "neither a folder nor a model", "nobody/nothing"),
        (taper.FileError, "neither a folder nor a model", "./no/such/folder"),
        (taper.FileError, "not a model's folder", "."),
        (taper.UnsupportedError, "BertForMaskedLM, and not a model that generates", "bert"),
        (taper.UnsupportedError, r"\(MptForCausalLM\) does not export: .+", "mpt"),
        (taper.InvalidFileError, "cannot load 'cut'", "cut"),
        (taper.InvalidFileError, "lacks 9 of its weights", "deeper"),
    ]:
        with pytest.raises(kind, match=text):
            taper.from_pretrained(name)


def test_a_model_that_ignores_its_position_is_refused(monkeypatch):
    save_causal("model")
    rotary = transformers.models.llama.modeling_llama.LlamaRotaryEmbedding
    forward = rotary.forward
    monkeypatch.setattr(
        rotary,
        "forward",
        lambda m, x, position_ids: forward(m, x, position_ids - position_ids[0, 0]),
    )
    with pytest.raises(taper.UnsupportedError, match="gives other logits"):
        taper.from_pretrained("model")


def test_a_missing_package_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "transformers", None)
    with pytest.raises(taper.UnsupportedError, match="pip install transformers"):
        taper.from_pretrained("model")
