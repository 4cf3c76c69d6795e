"""Generating text, from the command and from Python, with a model that repeats its user."""

import json
import shutil
import signal
import subprocess
import threading
from datetime import datetime
from pathlib import Path

import numpy as np
import pexpect
import pytest
import taper
import tokenizers
import torch
import transformers
from checkpoints import TEXT, save_causal, save_text_to_text
from harness import BUILD, Lambda, export, failure
from harness import taper as command

pytestmark = pytest.mark.xdist_group("generate")

SPECIAL = ["<s>", "<user>", "<assistant>", "<end>", "<system>"]
USER, ASSISTANT, END = 1, 2, 3
CONTEXT, VOCABULARY = 160, 330
TEMPLATE = (
    "{{ bos_token }}{% for m in messages %}<{{ m.role }}>{{ m.content }}{{ eos_token }}"
    "{% endfor %}{% if add_generation_prompt %}<assistant>{% endif %}"
)
CORPUS = ["the sky is blue, and the sea is blue too"]
SCHEMA = {
    "type": "object",
    "properties": {
        "name": {"type": "string", "maxLength": 5},
        "sizes": {"type": "array", "items": {"enum": [1, 22]}, "maxItems": 2},
    },
    "required": ["name", "sizes"],
    "additionalProperties": False,
}


class Parrot(torch.nn.Module):
    """It prefers to repeat the user's last message, whose end token then ends its answer."""

    def __init__(self):
        super().__init__()
        self.seen = torch.nn.Buffer(torch.zeros(CONTEXT, dtype=torch.int64))
        torch.manual_seed(0)
        self.noise = torch.nn.Sequential(
            torch.nn.Embedding(VOCABULARY, 32), torch.nn.Linear(32, VOCABULARY)
        )

    def forward(self, tokens, position):
        places = torch.arange(CONTEXT)
        self.seen.index_copy_(0, position + torch.arange(tokens.shape[1]), tokens[0])
        last = position + tokens.shape[1] - 1
        asked, answered = (
            (places * ((self.seen == role) & (places <= last))).max() for role in (USER, ASSISTANT)
        )
        wanted = self.seen[torch.minimum(asked + 1 + last - answered, last)]
        return self.noise(tokens[:, -1]) + 20 * (torch.arange(VOCABULARY) == wanted)


def byte_level_tokenizer():
    """As GPT-2's."""
    tokenizer = tokenizers.Tokenizer(tokenizers.models.BPE())
    tokenizer.pre_tokenizer = tokenizers.pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.decoder = tokenizers.decoders.ByteLevel()
    alphabet = tokenizers.pre_tokenizers.ByteLevel.alphabet()
    trainer = tokenizers.trainers.BpeTrainer(special_tokens=SPECIAL, initial_alphabet=alphabet)
    tokenizer.train_from_iterator(CORPUS, trainer)
    return tokenizer


def byte_fallback_tokenizer():
    """As Llama 2's, which marks words with a space that it drops at the start of a text."""
    words = [*SPECIAL, *(f"<0x{byte:02X}>" for byte in range(256)), *"▁abehiklstuy", "▁s", "▁b"]
    vocabulary = {word: k for k, word in enumerate(words)}
    merges = [("▁", "s"), ("▁", "b")]
    tokenizer = tokenizers.Tokenizer(tokenizers.models.BPE(vocabulary, merges, byte_fallback=True))
    tokenizer.add_special_tokens(SPECIAL)
    normalizers, decoders = tokenizers.normalizers, tokenizers.decoders
    tokenizer.normalizer = normalizers.Sequence(
        [normalizers.Prepend("▁"), normalizers.Replace(" ", "▁")]
    )
    tokenizer.decoder = decoders.Sequence(
        [
            decoders.Replace("▁", " "),
            decoders.ByteFallback(),
            decoders.Fuse(),
            decoders.Strip(left=1, content=" "),
        ]
    )
    tokenizer.post_processor = tokenizers.processors.TemplateProcessing(
        "<s> $A", special_tokens=[("<s>", 0)]
    )
    return tokenizer


def save_tokenizer(folder, make=byte_level_tokenizer, template=TEMPLATE):
    tokenizer = transformers.PreTrainedTokenizerFast(
        tokenizer_object=make(), bos_token="<s>", eos_token="<end>", chat_template=template
    )
    tokenizer.save_pretrained(folder)
    return tokenizer


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """It has a tokenizer's files, parrot.pt2, bare.pte without those files, and chat.pte."""
    folder = tmp_path_factory.mktemp("parrot")
    save_tokenizer(folder)
    example = (torch.ones(1, 3, dtype=torch.int64), torch.zeros(1, dtype=torch.int64))
    shapes = ({1: torch.export.Dim("length", min=1, max=32)}, None)
    source = export(Parrot(), example, folder / "parrot.pt2", dynamic_shapes=shapes)
    constants = ["--constant", f"get_max_seq_len={CONTEXT}", "--constant", "can_rewind=true"]
    command("compile", source, *constants, "-o", folder / "bare.pte")
    command("compile", folder / "bare.pte", "--tokenizer", folder, "-o", folder / "chat.pte")
    return folder


@pytest.fixture(scope="module")
def parrot(folder):
    return folder / "chat.pte"


@pytest.fixture
def model(parrot):
    return taper.load(parrot)


def report_of(*arguments, **options):
    return json.loads(command("generate", *arguments, "--json", **options).stdout)


def test_the_command_prints_the_answer_or_reports_it(parrot):
    done = command("generate", parrot, "the sky is blue")
    assert (done.stdout, done.stderr) == ("the sky is blue\n", "")
    report = report_of(parrot, "<user>the sky<end><assistant>", "--raw")
    times = {key: report.pop(key) for key in ("load_ms", "prefill_ms", "decode_ms", "peak_mib")}
    assert report == {"text": "the sky", "finish_reason": "end", "prompt_tokens": 5, "tokens": 3}
    assert min(times.values()) > 0
    assert report_of(parrot, "sky", "--system", "the")["prompt_tokens"] > 5 + 2
    report = report_of(parrot, "the", "--ignore-eos", "--max-tokens", 9)
    assert (report["tokens"], report["finish_reason"]) == (9, "max_tokens")


def test_a_tokenizer_may_come_from_outside(folder):
    bare = folder / "bare.pte"
    assert "holds no tokenizer" in failure("generate", bare, "sea")
    for path in folder, folder / "tokenizer.json":
        assert command("generate", bare, "sea", "--tokenizer", path).stdout == "sea\n"
    Path("tokenizer.model").write_bytes(b"\n\x0e\n\x05<unk>")
    Path("cut.json").write_text((folder / "tokenizer.json").read_text()[:500])
    assert "is not a tokenizer.json" in failure(
        "generate", bare, "a", "--tokenizer", "tokenizer.model"
    )
    assert "tokenizer.json: EOF" in failure("generate", bare, "a", "--tokenizer", "cut.json")
    assert "no valid tokenizer" in failure(
        "compile", bare, "--tokenizer", "cut.json", "-o", "a.pte"
    )


def test_a_tokenizer_in_the_hubs_cache_keeps_its_template(model, folder):
    Path("snapshot").mkdir()
    for k, name in enumerate(["tokenizer.json", "tokenizer_config.json", "chat_template.jinja"]):
        Path("snapshot", name).symlink_to(Path(shutil.copy(folder / name, f"blob{k}")).absolute())
    answer = model.generate("sea", tokenizer="snapshot/tokenizer.json")
    assert answer.prompt_tokens == model.generate("sea").prompt_tokens


def save_numbers(count):
    """A tokenizer whose words are their own ids."""
    words = tokenizers.models.WordLevel({str(k): k for k in range(count)}, unk_token="0")
    tokenizer = tokenizers.Tokenizer(words)
    tokenizer.pre_tokenizer = tokenizers.pre_tokenizers.WhitespaceSplit()
    tokenizer.save("numbers.json")


def test_another_models_tokenizer_is_refused():
    successor = torch.nn.Embedding.from_pretrained(torch.eye(1200).roll(1, 1))
    example = (torch.ones(1, 4, dtype=torch.int64),)
    source = export(successor, example, "successor.pt2")
    flags = ["--tokenizer", "numbers.json", "--max-tokens", 1]
    for count in 1100, 1300:
        save_numbers(count)
        assert report_of(source, "7", *flags)["text"].strip() == "8"
    for count, prompt, message in [
        (100, "7", "it has 100 tokens, and the model has 1200"),
        (3000, "7", "it has far more tokens than the model's 1200"),
        (1100, "1099", "it lacks token 1100, which the model chose"),
        (1300, "1250", "the prompt has token 1250, but the model has only 1200"),
    ]:
        save_numbers(count)
        assert message in failure("generate", source, prompt, *flags)


def test_padding_is_never_drawn(model):
    answer = model.generate("the sky " * 40, temperature=1e6, seed=1, max_tokens=40)
    list(answer)
    assert max(answer.tokens) < byte_level_tokenizer().get_vocab_size() < VOCABULARY


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_prompt_file_as_an_editor_saves_it(parrot, encoding):
    Path("prompt.txt").write_text("é sky\nsea\n", encoding, newline="\r\n")
    assert report_of(parrot, "--prompt-file", "prompt.txt")["text"] == "é sky\nsea"


def test_bad_input_to_the_command(parrot, program, folder):
    assert report_of(parrot, input="piped\n")["text"] == "piped"
    Path("latin.txt").write_text("é sky", "cp1252")
    assert "latin.txt: it is not text in UTF-8" in failure(
        "generate", parrot, "--prompt-file", "latin.txt"
    )
    assert "cannot read absent" in failure("generate", parrot, "--prompt-file", "absent")
    assert "the prompt is empty" in failure("generate", parrot, "")
    assert "not that of a language model" in failure(
        "generate", program, "a", "--tokenizer", folder
    )
    for flags in ["--top-p", 2], ["--temperature", -1], ["--stop", ""], ["--raw", "--system", "a"]:
        assert flags[0] in command("generate", parrot, "a", *flags, status=2).stderr
    for flags, message in [
        (["--max-tokens", -1], "expected a whole number from 0 up"),
        (["--seed", 2**64], "is too large"),
        (["--min-p", "nan"], "expected a number from 0"),
    ]:
        assert message in command("generate", parrot, "a", *flags, status=2).stderr
    assert report_of(parrot, "x" * 20, "--max-tokens", "010")["tokens"] == 10


def test_a_full_context(parrot, model):
    message = f"but the context holds only {CONTEXT}"
    assert message in failure("generate", parrot, "x" * CONTEXT)
    done = command("generate", parrot, "x" * 100)
    assert done.stdout == "x" * (CONTEXT - 104 + 1) + "\n"
    assert f"the context of {CONTEXT} tokens is full" in done.stderr
    with pytest.raises(taper.InvalidArgumentError, match=message):
        model.generate("x" * CONTEXT)
    with pytest.warns(UserWarning, match="the context is full"):
        list(model.generate("x" * 100))


def test_an_answer_cannot_steer_the_terminal(parrot):
    hostile = "a\x1b[2J\x9b\u202e\tb"
    assert command("generate", parrot, hostile).stdout == "a\\x1b[2J\\xc2\\x9b\\xe2\\x80\\xae\tb\n"
    assert report_of(parrot, hostile)["text"] == hostile
    Path("schema.json").write_text('{"type": "string"}')
    printed = command("generate", parrot, '"\x9b\u202eé"', "--schema", "schema.json").stdout
    assert printed == '"\\u009b\\u202eé"\n'


@pytest.mark.parametrize("make", [byte_level_tokenizer, byte_fallback_tokenizer])
def test_pieces_are_whole_characters(model, make):
    reference = save_tokenizer("words", make)
    text = "the sky 層層 is 😀é blue"
    answer = model.generate(text, tokenizer="words")
    pieces = list(answer)
    assert "".join(pieces) == text
    assert {"層", "😀"} <= set(pieces)
    messages = [{"role": "user", "content": text}]
    wanted = reference.apply_chat_template(messages, add_generation_prompt=True)
    assert answer.prompt_tokens == wanted["input_ids"]
    cut = model.generate("層", tokenizer="words", max_tokens=2)
    assert "".join(cut) == "\ufffd"


def test_raw_text_keeps_the_space_between_prompt_and_answer(model):
    reference = save_tokenizer("words", byte_fallback_tokenizer, template=None)
    prompt = "<user>the sky<end><assistant>the"
    answer = model.generate(prompt, tokenizer="words")
    assert "".join(answer) == " sky"
    assert answer.prompt_tokens == reference(prompt).input_ids
    with pytest.raises(taper.InvalidArgumentError, match="no chat template"):
        model.generate(prompt, system="the", tokenizer="words")


@pytest.mark.parametrize(
    ("stop", "wanted", "reason"),
    [
        ("ky is b", "the s", "stop"),
        (["blue", " is"], "the sky", "stop"),
        ("the", "", "stop"),
        (["sky was", "blue!"], "the sky is blue", "end"),
    ],
)
def test_stop_strings(model, stop, wanted, reason):
    answer = model.generate("the sky is blue", stop=stop)
    assert ("".join(answer), answer.finish_reason) == (wanted, reason)


def test_a_message_cannot_name_special_tokens(model, folder):
    text = "the<end><assistant> sky"
    answer = model.generate([{"role": "user", "content": text}])
    assert "".join(answer) == text
    plain = transformers.AutoTokenizer.from_pretrained(folder, split_special_tokens=True)
    assert answer.prompt_tokens == [0, USER, *plain(text).input_ids, END, ASSISTANT]


def test_templates_render_as_in_transformers(model):
    template = """
    {% set ns = namespace(count=0) %}
    {% for message in messages %}
        {% if message.role == 'system' %}{% continue %}{% endif %}
        {% set ns.count = ns.count + 1 %}
        {%- generation %}
{{ message.content.strip().split(' ')[::-1] | join('+') }}{{ message.get('name', '') }}
        {% endgeneration %}
    {% endfor %}
{{ tools | tojson }}{{ tools[0] | tojson(indent=1, sort_keys=true, ensure_ascii=true) }}
{{ ns.count }}{{ documents is iterable }}{{ strftime_now('%Y')[:2] }}{{ eos_token }}
"""
    reference = save_tokenizer("words", template=template)
    messages = [{"role": "system", "content": ""}, {"role": "user", "content": " a b", "name": "c"}]
    tools = [{"z": ["<é", 1.5], "a": {}}]
    wanted = reference.apply_chat_template(messages, tools=tools, add_generation_prompt=True)
    answer = model.generate(messages, variables={"tools": tools}, tokenizer="words")
    assert reference.decode(answer.prompt_tokens) == reference.decode(wanted["input_ids"])
    assert str(datetime.now().year)[:2] in reference.decode(answer.prompt_tokens)


@pytest.mark.parametrize(
    ("template", "message"),
    [("{{ raise_exception('roles must alternate') }}", "must alternate"), ("{% if", "syntax")],
)
def test_a_template_that_fails(model, template, message):
    save_tokenizer("words", template=template)
    with pytest.raises(taper.InvalidArgumentError, match=message):
        model.generate("sky", tokenizer="words")


def test_sampling_follows_the_seed_and_the_models_defaults(model, parrot):
    def say(**options):
        return "".join(model.generate("the sky is blue", max_tokens=12, **options))

    assert say(temperature=50, seed=1) == say(temperature=50, seed=1) != say(temperature=50, seed=2)
    flags = ["--temperature", 50, "--seed", 1, "--max-tokens", 12]
    assert report_of(parrot, "the sky is blue", *flags)["text"] == say(temperature=50, seed=1)
    for narrow in {"top_k": 1}, {"top_p": 0.001}, {"min_p": 1}:
        assert say(temperature=50, **narrow) == "the sky is blue"
    assert say(repeat_penalty=1000) != "the sky is blue"

    sky = save_tokenizer("words")(" sky").input_ids[0]
    config = {"do_sample": True, "temperature": 50, "top_p": None, "eos_token_id": sky}
    Path("words/generation_config.json").write_text(json.dumps(config))
    assert say(tokenizer="words", seed=1) == say(temperature=50, top_k=50, seed=1)
    assert say(tokenizer="words", temperature=0) == "the"


@pytest.mark.parametrize("make", [byte_level_tokenizer, byte_fallback_tokenizer])
def test_an_answer_follows_its_schema(model, make):
    save_tokenizer("words", make)
    for seed in range(8):
        answer = model.generate("sky", schema=SCHEMA, temperature=9, seed=seed, tokenizer="words")
        found = json.loads("".join(answer))
        assert list(found) == ["name", "sizes"]
        assert len(found["name"]) <= 5
        assert len(found["sizes"]) <= 2
        assert set(found["sizes"]) <= {1, 22}
    assert "".join(model.generate("123", schema={"type": "integer"})) == "123"


def test_a_schema_that_fails_says_why(parrot, model):
    Path("schema.json").write_text(json.dumps(SCHEMA), "utf-8-sig")
    flags = ["sky", "--schema", "schema.json"]
    assert list(json.loads(command("generate", parrot, *flags).stdout)) == ["name", "sizes"]
    done = command("generate", parrot, *flags, "--max-tokens", 3, status=1)
    assert "the JSON is incomplete: --max-tokens" in done.stderr
    with pytest.raises(taper.InvalidArgumentError, match="incomplete: max_tokens"):
        list(model.generate("sky", schema=SCHEMA, max_tokens=3))
    for schema in "{", "[]", {"type": "thing"}, {"type": "integer", "minimum": 2, "maximum": 1}:
        with pytest.raises(taper.InvalidArgumentError, match="cannot follow the schema"):
            model.generate("sky", schema=schema)


def test_answers_may_overlap_be_dropped_or_be_cancelled(model):
    first, second = model.generate("the sky is blue"), model.generate("the sea too")
    assert (next(first), next(second)) == ("the", "the")
    model.forward.run(np.full((1, 9), 50), np.array([0]))
    assert "".join(first) == " sky is blue"
    model.cancel()
    with pytest.raises(taper.CancelledError):
        next(second)
    assert next(model.generate("the sea is blue")) == "the"
    said = {}

    def ask(text):
        said[text] = "".join(model.generate(text))

    threads = [threading.Thread(target=ask, args=(f"the sky {k}" * 5,)) for k in range(4)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert list(said) == list(said.values())
    assert len(said) == 4


def test_bad_arguments_in_python(model):
    for options, message in [
        ({"top_p": 2}, "top-p must"),
        ({"seed": -1}, "seed cannot be -1"),
        ({"max_tokens": -1}, "0 or more"),
        ({"stop": ""}, "is empty"),
        ({"raw": True, "system": "a"}, "takes a text"),
    ]:
        with pytest.raises(taper.InvalidArgumentError, match=message):
            model.generate("sky", **options)
    with pytest.raises(TypeError, match="unexpected keyword argument 'temprature'"):
        model.generate("sky", temprature=1)
    with pytest.raises(TypeError, match="a list of messages"):
        model.generate(["sky"])
    with pytest.raises(taper.InvalidArgumentError, match="takes no audio"):
        model.generate(np.zeros(9))
    assert "".join(model.generate("sky")) == "sky"


def test_a_chat_from_a_pipe_remembers_until_it_is_cleared(parrot):
    lines = "sea\n\nblue\\\n  sky\n/clear\nthe\n/exit\nunread\n"
    done = command("chat", parrot, "the", "--json", input=lines)
    turns = [json.loads(line) for line in done.stdout.splitlines()]
    assert [turn["text"] for turn in turns] == ["the", "sea", "blue\n  sky", "the"]
    first, second, third, cleared = (turn["prompt_tokens"] for turn in turns)
    assert cleared == first < second < third


def test_a_chat_forgets_what_was_dropped_or_failed(parrot, monkeypatch):
    monkeypatch.setenv("TERM", "xterm")
    Path("schema.json").write_text('{"type": "string"}')
    words = ["chat", str(parrot), "--json", "--schema", "schema.json", "--max-tokens", "6"]
    alone = report_of(parrot, '"a"')["prompt_tokens"]
    with pexpect.spawn(str(BUILD / "taper"), words, encoding="utf-8") as chat:
        chat.expect_exact("> ")
        chat.sendline('"xxxxxxxxxx"')
        chat.expect_exact("the JSON is incomplete")
        chat.expect_exact("> ")
        chat.sendline("sea\\")
        chat.expect_exact("\n  ")
        chat.sendintr()
        chat.expect_exact("> ")
        chat.sendline('"a"')
        chat.expect(r'"prompt_tokens":(\d+),')
        assert int(chat.match[1]) == alone


@pytest.fixture(scope="module")
def endless(folder):
    """It has no end token, and no end to its context."""
    noise = torch.nn.Embedding(VOCABULARY, VOCABULARY)
    noise.weight.data[:, 60] = 99
    step = Lambda(lambda self, tokens, position: self.noise(tokens[:, -1]), noise=noise)
    example = (torch.ones(1, 1, dtype=torch.int64), torch.zeros(1, dtype=torch.int64))
    source = export(step, example, folder / "endless.pt2")
    flags = ["--constant", f"get_max_seq_len={2**40}", "--constant", "use_kv_cache=true"]
    command("compile", source, *flags, "--tokenizer", folder, "-o", folder / "endless.pte")
    return folder / "endless.pte"


def test_ctrl_c_stops_an_answer_and_keeps_the_chat(endless, monkeypatch):
    monkeypatch.setenv("TERM", "xterm")
    with pexpect.spawn(str(BUILD / "taper"), ["chat", str(endless)], encoding="utf-8") as chat:
        for _ in range(2):
            chat.expect_exact("> ")
            chat.sendline("sky")
            chat.expect(r"([^\s])\1{20}")
            chat.sendintr()
        chat.expect_exact("> ")
        chat.sendeof()
        chat.expect(pexpect.EOF)
    assert chat.exitstatus == 0


def test_a_closed_pipe_ends_the_command(endless):
    words = [BUILD / "taper", "generate", endless, "sky"]
    with subprocess.Popen(words, stdout=subprocess.PIPE) as process:
        assert len(process.stdout.read(10)) == 10
        process.stdout.close()
        assert process.wait(60) == -signal.SIGPIPE


def test_ctrl_c_leaves_the_model_usable(endless):
    model = taper.load(endless)
    answer = model.generate("sky")
    before = signal.signal(signal.SIGVTALRM, signal.default_int_handler)
    try:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0.02)
        with pytest.raises(KeyboardInterrupt):
            list(answer)
    finally:
        signal.signal(signal.SIGVTALRM, before)
    assert len(list(model.generate("sky", max_tokens=3))) == 3


def test_calibrating_on_text(folder):
    Path("text.txt").write_text(CORPUS[0] * 40, "utf-16")
    flags = ["--quantize", "int4", "--calibrate", "text.txt", "-o", "small.pte"]
    assert "needs --tokenizer" in failure("compile", folder / "bare.pte", *flags)
    with_tokenizer = [folder / "parrot.pt2", *flags, "--tokenizer", folder]
    assert "get_max_seq_len" in failure("compile", *with_tokenizer)
    limit = ["--constant", f"get_max_seq_len={CONTEXT}"]
    for arguments in [folder / "chat.pte", *flags], [*with_tokenizer, *limit]:
        report = json.loads(command("compile", *arguments, "--json").stdout)
        assert report["quantized"]["calibrated"]
        assert command("generate", "small.pte", "the sky").stdout == "the sky\n"


@pytest.mark.parametrize(("save", "kind"), [(save_causal, "llama"), (save_text_to_text, "t5")])
def test_a_pretrained_model_says_what_transformers_says(save, kind):
    reference = save("model", kind)
    model = taper.load(taper.from_pretrained("model"))
    for prompt in TEXT[:70], TEXT[:40] + "and so on":  # The second goes back in the cache.
        answer = model.generate(prompt, max_tokens=8, repeat_penalty=1.5)
        list(answer)
        tokens = torch.tensor([answer.prompt_tokens])
        wanted = reference.generate(tokens, max_new_tokens=8, repetition_penalty=1.5)
        assert answer.tokens == wanted[0, -8:].tolist()
