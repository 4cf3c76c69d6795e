"""Runs the files of ExecuTorch's `export_llm`, beside its runtime and its runner."""

import itertools
import json
import os
import string

import executorch.kernels.quantized  # noqa: F401
import pytest
import tokenizers
import torch
from executorch.examples.models.llama.export_llama_lib import export_llama, get_llama_model
from executorch.extension.llm.custom_ops import custom_ops  # noqa: F401 (registers them)
from executorch.extension.llm.runner import GenerationConfig, TextLLMRunner
from harness import arrays, run, taper
from llm_recipes import ALL, CACHE, CHUNK, CONTEXT, FEW, STATIC, VOCABULARY, VULKAN
from test_quantized import assert_within, on_executorch

NAMES = list(ALL if "TAPER_TEST_EFFORT" in os.environ else FEW)


def each(names):
    """A recipe's tests go to one process, which exports it once."""
    groups = [pytest.param(name, marks=pytest.mark.xdist_group(name)) for name in names]
    return pytest.mark.parametrize("name", groups)


@pytest.fixture(scope="module")
def export_llm(tmp_path_factory):
    known = {}

    def get(name):
        if name not in known:
            # The exporter takes "int8" or "8da4w" in a checkpoint's path as its format.
            config = ALL[name].configure(tmp_path_factory.mktemp("recipe"))
            known[name] = config, export_llama(config)
        return known[name]

    return get


def make_calls(model):
    """With a cache, chunks and single steps that go round a ring."""
    if not model.use_kv_cache:
        lengths = [5, 9] if model.enable_dynamic_shape else [CONTEXT]
        return [(torch.randint(VOCABULARY, (1, length)),) for length in lengths]
    lengths = [5, 1, 1, 4, 1, CHUNK - 1, 1, 3, 1] if model.enable_dynamic_shape else [1] * 8
    return [
        (torch.randint(VOCABULARY, (1, length)), torch.tensor([sum(lengths[:k])]))
        for k, length in enumerate(lengths)
    ]


@torch.no_grad()
def on_pytorch(config, calls):
    model = get_llama_model(config)[0]
    return [arrays(model(tokens, {"input_pos": position})) for tokens, position in calls]


@each(NAMES)
def test_the_logits_match(name, export_llm, tmp_path):
    config, program = export_llm(name)
    torch.manual_seed(0)
    calls = make_calls(config.model)
    # ExecuTorch's wheel has no Vulkan runtime.
    is_vulkan = config.backend.vulkan.enabled
    expected = on_pytorch(config, calls) if is_vulkan else on_executorch(program, calls)
    results, report = run(program, calls, tmp_path)
    assert_within(results, expected, ALL[name].tolerance)
    assert set(report["nodes"]) == {"cpu"}


def save_tokenizer(file):
    """Letters and pairs of them, so that any answer is valid text."""
    letters = string.ascii_lowercase
    pairs = list(itertools.product(letters, letters))[: VOCABULARY - len(letters)]
    ids = {token: k for k, token in enumerate([*letters, *map("".join, pairs)])}
    tokenizer = tokenizers.Tokenizer(tokenizers.models.BPE(ids, pairs))
    tokenizer.decoder = tokenizers.decoders.ByteLevel()
    tokenizer.save(file)
    return file


def is_for_the_runner(recipe):
    """It lacks Vulkan, and does not pad a prompt to a fixed length."""
    options = recipe.options
    return VULKAN not in options and (CACHE in options or STATIC not in options)


# In bfloat16 the best logits are often one rounding apart, and then either may win.
@each(name for name in NAMES if is_for_the_runner(ALL[name]) and name != "bfloat16")
def test_we_generate_what_its_runner_does(name, export_llm):
    program, tokenizer = export_llm(name)[1], save_tokenizer("tokenizer.json")
    prompt, count, pieces = "zyxwv", 20, []
    config = GenerationConfig(echo=False, max_new_tokens=count, temperature=0.0)
    TextLLMRunner(program, tokenizer).generate(prompt, config, pieces.append)
    flags = "--tokenizer", tokenizer, "--raw", "--temperature", 0, "--max-tokens", count, "--json"
    report = json.loads(taper("generate", program, prompt, *flags).stdout)
    assert (report["text"], report["tokens"]) == ("".join(pieces), count)
