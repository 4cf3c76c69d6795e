"""Answers a question: turns it into tokens, has `generate` continue them, and prints the text."""

import argparse
import subprocess
import sys

import torch
import transformers
from export import MODEL


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("generate", help="the binary built from generate.cpp")
    parser.add_argument("program", help="the .pte")
    parser.add_argument("question")
    parser.add_argument("--model", default=MODEL, help="whose tokenizer to use")
    parser.add_argument("--tokens", type=int, default=200, help="the longest answer")
    arguments = parser.parse_args()

    tokenizer = transformers.AutoTokenizer.from_pretrained(arguments.model)
    message = {"role": "user", "content": arguments.question}
    prompt = tokenizer.apply_chat_template([message], add_generation_prompt=True)["input_ids"]
    numbers = map(str, [arguments.tokens, tokenizer.eos_token_id, *prompt])
    command = [arguments.generate, arguments.program, *numbers]
    streamer = transformers.TextStreamer(tokenizer)
    pipe = subprocess.PIPE
    with subprocess.Popen(command, stdout=pipe, stderr=pipe, text=True) as generator:
        for line in generator.stdout or []:
            streamer.put(torch.tensor([int(line)]))
        streamer.end()
        sys.stderr.writelines(generator.stderr or [])
    return generator.returncode


if __name__ == "__main__":
    sys.exit(main())
