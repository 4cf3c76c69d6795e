"""taper.from_pretrained on encoder-decoders, against transformers' `generate`."""

import runpy
from pathlib import Path

import numpy as np
import pytest
import soundfile
import taper
import torch
from checkpoints import VOCABULARY, make_tokenizer, save_text_to_text, save_whisper
from harness import ROOT


def generate(program, source, count):
    """The decoder's tokens, with those that start it, and the logits of each new one."""
    program.encode(source)
    tokens, fed, rows = np.ravel(program.get_decoder_start_ids()).tolist(), 0, []
    while len(tokens) < count:
        rows.append(program(torch.tensor([tokens[fed:]]), torch.tensor([fed])))
        fed = len(tokens)
        tokens.append(int(rows[-1].argmax()))
    return tokens, torch.cat(rows)


def assert_generates(program, source, wanted):
    tokens, logits = generate(program, source, wanted.sequences.shape[1])
    assert tokens == wanted.sequences[0].tolist()
    torch.testing.assert_close(logits[-len(wanted.scores) :], torch.cat(wanted.scores))


SCORES = {"max_new_tokens": 10, "return_dict_in_generate": True, "output_scores": True}


@pytest.mark.parametrize("kind", ["t5", "flan-t5", "bart"])
def test_a_text_model_generates_as_transformers_does(kind):
    model = save_text_to_text("model", kind)
    program = taper.load(taper.from_pretrained("model"))
    assert program.get_max_context_len() == (64 if kind == "bart" else 512)
    for length in (40, 7, 1):  # Each leaves more in the cache than the next may see.
        source = torch.randint(3, VOCABULARY, (1, length))
        assert_generates(program, source, model.generate(source, **SCORES))


@pytest.mark.parametrize(
    ("options", "start"),
    [
        ({"task": "transcribe"}, 310),
        ({"language": "German", "task": "translate"}, (310, 312, 315, 319)),
    ],
)
def test_whisper_generates_from_samples_as_transformers_does(options, start):
    model, extractor = save_whisper("model")
    program = taper.load(taper.from_pretrained("model", **options))
    assert (program.get_sample_rate(), program.get_decoder_start_ids()) == (16000, start)
    for count in (16000, 5001, 1):
        samples = 0.3 * torch.sin(torch.arange(count) * 0.2) + 0.01 * torch.randn(count)
        features = extractor(samples.numpy(), sampling_rate=16000, return_tensors="pt")
        wanted = model.generate(features.input_features, **SCORES, **options)
        assert_generates(program, samples, wanted)
    with pytest.raises(taper.InvalidArgumentError, match="16000"):
        program.encode(torch.zeros(16001))


def test_whisper_in_int8_stays_close():
    model, extractor = save_whisper("model")
    compiled = taper.from_pretrained("model", quantize="int8", language="en")
    assert compiled.report["weight_bytes"] < 2 * model.num_parameters()
    samples = 0.1 * torch.randn(9000)
    features = extractor(samples.numpy(), sampling_rate=16000, return_tensors="pt").input_features
    tokens, logits = generate(taper.load(compiled), samples, 12)
    wanted = model(features, decoder_input_ids=torch.tensor([tokens[:-1]])).logits[0, 3:]
    allowed = logits.isfinite()
    assert (logits - wanted)[allowed].norm() < 0.03 * wanted[allowed].norm()


def test_options_that_a_model_lacks_get_clear_errors(tmp_path):
    save_whisper("whisper")
    save_text_to_text("t5", "t5")
    (tmp_path / "a.txt").write_text("Some text.")
    for text, name, options in [
        ("no language 'Elvish'; it has: .*fr", "whisper", {"language": "Elvish"}),
        ("no task 'sing'; it has: transcribe, translate", "whisper", {"task": "sing"}),
        ("past the limit of 'whisper', 32", "whisper", {"context": 33}),
        ("no language to choose", "t5", {"language": "en"}),
        ("for causal models", "t5", {"quantize": "int4", "calibrate": "a.txt"}),
    ]:
        with pytest.raises(taper.InvalidArgumentError, match=text):
            taper.from_pretrained(name, **options)


def test_the_example_transcribes_a_long_stereo_file_at_another_rate(monkeypatch, capsys):
    save_whisper("model")
    taper.from_pretrained("model").save("whisper.pte")
    example = runpy.run_path(ROOT / "examples/transcribe/transcribe.py")

    def tone(rate):
        seconds = np.arange(int(1.5 * rate)) / rate
        return 0.5 * np.sin(2000 * seconds) * (np.abs(seconds - 0.8) > 0.02)

    soundfile.write("tone.wav", np.stack([tone(44100), 0 * tone(44100)], axis=1), 44100, "PCM_24")
    samples = example["read_mono"](Path("tone.wav"), 16000)
    np.testing.assert_allclose(samples[500:12000], tone(16000)[500:12000] / 2, atol=1e-3)
    pieces = list(example["pieces"](samples, 16000))
    assert len(pieces) == 2
    assert len(pieces[0]) == pytest.approx(0.8 * 16000, abs=0.02 * 16000)  # In the pause.

    monkeypatch.setattr("sys.argv", ["transcribe.py", "tone.wav", "--model", "whisper.pte"])
    capsys.readouterr()
    with pytest.warns(UserWarning, match="context is full"):  # A random model never ends.
        example["main"]()
    program, tokenizer = taper.load("whisper.pte"), make_tokenizer()
    answers = [generate(program, torch.from_numpy(piece), 33)[0][1:] for piece in pieces]
    wanted = [tokenizer.decode(tokens).strip() for tokens in answers]
    assert capsys.readouterr().out == "".join(f"{line}\n" for line in wanted)
