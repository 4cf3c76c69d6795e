"""Reads the manual's pages, and runs their examples as a reader would, in order and in one folder.

A fenced block's language says what is done with it:

    python    It runs in this process, in one namespace for the page.
    sh        Bash runs it. It must succeed, unless its output shows an error.
    cpp, c    The page's fragments become one `main`, which is built and run at the page's end.
    text      It is the output of the block before it. `...` stands for any text, or lines.
    (none)    It is a diagram.

A block whose first line is a comment with a file's name, such as `// main.cpp`, is saved as that.
Two comments, which readers do not see, may stand on the line before a block:

    <!-- not run: REASON -->    The block is left out, with its output.
    <!-- varies: REASON -->     The output's decimal fractions may differ.

Times and numbers of threads may always differ.
"""

import contextlib
import io
import re
import shutil
import subprocess
from dataclasses import dataclass
from functools import cache
from itertools import pairwise
from pathlib import Path

from markdown_it import MarkdownIt

MARK = re.compile(r"<!-- (not run|varies): \S.*-->")
FILE_NAME = re.compile(r"(?://|#) ([\w-]+\.\w+)\n")
OF_THE_MACHINE = re.compile(r"[\d.]+ (ms|threads?|cores?)\b")
COMPILERS = {"cpp": "c++ -std=c++20", "c": "cc -std=c99"}


@cache
def tokens_of(page):
    return MarkdownIt().enable("table").parse(page.read_text())


def spans_of(page):
    return [span for token in tokens_of(page) for span in token.children or [token]]


def links_of(page):
    return [each.attrs[k] for each in spans_of(page) for k in ("href", "src") if k in each.attrs]


def code_of(page):
    return "\n".join(s.content for s in spans_of(page) if s.type in ("fence", "code_inline"))


def anchors_of(page):
    """Those that GitHub gives its headings."""
    tokens, anchors = tokens_of(page), []
    for opening, heading in pairwise(tokens):
        if opening.type == "heading_open":
            text = "".join(span.content for span in heading.children)
            anchors.append(re.sub(r"[^\w -]", "", text.lower()).replace(" ", "-"))
    return anchors


@dataclass
class Block:
    language: str
    text: str
    line: int
    mark: str | None
    output: "Block | None" = None


def examples_of(page):
    """The blocks to run, each with the output that the page shows for it."""
    tokens, blocks = tokens_of(page), []
    for before, token in pairwise([None, *tokens]):
        if token.type != "fence" or not token.info:
            continue
        mark = before and before.type == "html_block" and MARK.match(before.content)
        block = Block(token.info, token.content, token.map[0] + 2, mark[1] if mark else None)
        if block.language != "text":
            blocks.append(block)
        elif block.mark != "not run":
            assert blocks, f"{page}:{block.line} is the output of nothing"
            assert not blocks[-1].output, f"{page}:{block.line} is a second output"
            blocks[-1].output = block
    return [block for block in blocks if block.mark != "not run"]


def shows(output, printed):
    def lines_of(text):
        text = OF_THE_MACHINE.sub("N", text)
        if output.mark == "varies":
            text = re.sub(r"-?\d+\.\d+(e-\d+)?|\de-\d+", "N", text)
        return [" ".join(line.split()) + "\n" for line in text.strip().splitlines()]

    pattern = "".join(
        "(?:.*\n)*" if line == "...\n" else ".*".join(map(re.escape, line.split("...")))
        for line in lines_of(output.text)
    )
    return re.fullmatch(pattern, "".join(lines_of(printed))) is not None


def run_python(page, block, namespace):
    code = compile("\n" * (block.line - 1) + block.text, page, "exec")  # Tracebacks show the page.
    with contextlib.redirect_stdout(io.StringIO()) as printed:
        exec(code, namespace)
    return printed.getvalue()


def run_shell(script, environment, fails=False):
    done = subprocess.run(
        [shutil.which("bash"), "-euo", "pipefail", "-c", script],
        env=environment,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        timeout=600,
    )
    assert (done.returncode != 0) == fails, f"{script}\n{done.stdout}"
    return done.stdout


def run_fragments(language, blocks, environment):
    """Each fragment opens a scope, so it sees the earlier ones' names and may use them again."""
    code = "".join(f"{{\n{block.text}" for block in blocks) + "}" * len(blocks)
    include = re.compile(r"^#include .*\n", re.M)
    source = Path(f"fragments.{language}")
    source.write_text(f"{''.join(include.findall(code))}int main() {include.sub('', code)}\n")
    libraries = "-ltaper_text" if "taper/text.h" in code else "-ltaper"
    run_shell(
        f'{COMPILERS[language]} {source} -o fragments -I "$HOME/.local/include" '
        f'-L "$HOME/.local/lib" -Wl,-rpath,"$HOME/.local/lib" {libraries}\n./fragments',
        environment,
    )


def follow(page, environment):
    """Runs the page in the current folder. The libraries must be installed in `$HOME/.local`."""
    namespace, fragments = {"__name__": "__main__"}, {}
    for block in examples_of(page):
        printed = ""
        if name := FILE_NAME.match(block.text):
            Path(name[1]).write_text(block.text)
        elif block.language == "python":
            printed = run_python(page, block, namespace)
        elif block.language == "sh":
            fails = bool(block.output and re.search("^error: ", block.output.text, re.M))
            printed = run_shell(block.text, environment, fails)
        else:
            assert block.language in COMPILERS, f"{page}:{block.line} cannot be run, so mark it"
            fragments.setdefault(block.language, []).append(block)
        if block.output:
            assert shows(block.output, printed), f"{page}:{block.output.line} is now:\n{printed}"
    for language, blocks in fragments.items():
        run_fragments(language, blocks, environment)
