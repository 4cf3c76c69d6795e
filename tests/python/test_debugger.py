"""`taper inspect --terminal_mode`, as scripts and people drive it."""

import os
import re
import signal
import subprocess
import termios
from contextlib import ExitStack
from pathlib import Path

import numpy as np
import pexpect
import pyte
import pytest
import timed_program
import torch
from harness import BUILD, ROOT, taper
from pexpect.popen_spawn import PopenSpawn
from timed_program import CALLS, HEAD, with_dump
from wcwidth import wcswidth

pytestmark = pytest.mark.xdist_group("timed")

UP, DOWN, LEFT = "\x1b[A", "\x1b[B", "\x1b[D"
CTRL_C, CTRL_D, CTRL_R, CTRL_U = "\x03", "\x04", "\x12", "\x15"

# It would set the window's title, clear the screen and start a line. Its end is not UTF-8.
HOSTILE = b"\x1b]0;x\x07\x1b[2J\n\xc2\x9b{} " + "層".encode() + b"\xff"
HOSTILE_AS_TEXT = r"\x1b]0;x\x07\x1b[2J\n\xc2\x9b{} 層\xff_____"


@pytest.fixture(autouse=True)
def _with_no_settings_of_the_user(monkeypatch):
    for name in ("COLUMNS", "LINES"):
        monkeypatch.delenv(name, raising=False)
        os.unsetenv(name)  # Importing readline sets them, unknown to os.environ.
    monkeypatch.setenv("EDITRC", os.devnull)
    monkeypatch.setenv("TERM", "xterm")


def piped(arguments, *commands, **options):
    """The overview, then the answer to each command."""
    script = "".join(f"{command}\n" for command in commands)
    done = taper("inspect", *arguments, "--terminal_mode", input=script, **options)
    assert done.stderr == ""
    answers = re.split(r"^\S.*> .*\n", done.stdout, flags=re.MULTILINE)
    assert len(answers) == len(commands) + 1
    return answers


def section(answer, title):
    [found] = [part for part in answer.split("\n\n") if part.startswith(title)]
    return found.partition("\n")[2]


def rows(table):
    """Each as a dictionary. A cell is under the title with which it starts or ends."""
    header, *lines = (
        list(re.finditer(r"\S+(?: \S+)*", line)) for line in table.strip("\n").split("\n")
    )
    starts = {title.start(): title[0] for title in header}
    ends = {title.end(): title[0] for title in header}
    return [{starts.get(c.start()) or ends[c.end()]: c[0] for c in line} for line in lines]


def names(table):
    return [row["name"] for row in rows(table)]


def fields(answer):
    lines = answer.split("\n\n")[0].splitlines()
    return dict(re.split(r" {2,}", line, maxsplit=1) for line in lines)


def statistics(values):
    figures = [np.mean(values), *np.percentile(values, [0, 10, 90, 100])]
    titles = ["mean", "min", "p10", "p90", "max"]
    return {title: f"{figure:.3f}" for title, figure in zip(titles, figures, strict=True)}


def summary(calls):
    times = [call.typical_ms for call in calls]
    share = sum(times) / sum(call.typical_ms for call in CALLS)
    totals = {"count": str(len(calls)), "ms": f"{sum(times):.3f}", "share": f"{share:.1%}"}
    return totals | statistics(times)


def source_line(text):
    lines = Path(timed_program.__file__).read_text().splitlines()
    [number] = [k for k, line in enumerate(lines, 1) if text in line]
    return f"timed_program.py:{number}"


# Through a pipe


def test_with_no_commands_it_prints_the_overview(timed, tmp_path):
    [overview] = piped([*timed.arguments, "--run_name", "first try"])
    assert fields(overview)["run"] == "first try"
    assert fields(overview)["graph"] == "forward: 8 operators, 1 input, 4 constants, 1 output"
    assert names(section(overview, "Inputs")) == ["image"]
    assert len(rows(section(overview, "Constants"))) == 4
    slowest = sorted(CALLS, key=lambda call: -call.typical_ms)
    assert names(section(overview, "Operators")) == [call.name for call in slowest]
    assert rows(section(overview, "Outputs"))[0]["from"] == "mm_7"
    assert len(rows(section(overview, "By operator type"))) == 3
    assert [row["module"] for row in rows(section(overview, "By module"))] == ["blocks", HEAD]
    assert list(tmp_path.iterdir()) == []


def test_tables(timed):
    _, inputs, constants, operators, outputs = piped(
        timed.arguments, "inputs", "constants", "operators", "outputs"
    )
    assert rows(inputs) == [
        {"#": "0", "name": "image", "type": "float32[2, 4]", "size": "32 B", "read by": "mm_0 +1"}
    ]
    weights = [(row["type"], row["size"]) for row in rows(constants) if row.get("module") == HEAD]
    assert weights == [("float32[4, 3]", "48 B")]
    for row, call in zip(rows(operators), CALLS, strict=True):
        assert (row["name"], row["operator"]) == (call.name, call.operator)
        assert (row.get("module", ""), row["ms"]) == (call.module, f"{call.typical_ms:.3f}")
    assert [(row["type"], row["from"]) for row in rows(outputs)] == [("float32[2, 3]", "mm_7")]


def test_summaries_equal_numpy(timed):
    _, types, modules = piped(timed.arguments, "types", "modules")
    assert {row.pop("operator"): row for row in rows(types)} == {
        operator: summary([call for call in CALLS if call.operator == operator])
        for operator in {call.operator for call in CALLS}
    }
    assert {row.pop("module"): row for row in rows(modules)} == {
        module: summary([call for call in CALLS if call.module.startswith(module)])
        for module in {"blocks", *(call.module for call in CALLS if call.module)}
    }


def test_without_a_dump_summaries_count(timed):
    _, types = piped([timed.program], "types")
    assert rows(types)[0] == {"operator": "aten::mm.out", "count": "4"}


def test_a_node(timed):
    _, node, producers, consumers = piped(timed.arguments, "node add_6", "producers", "consumers")
    details = fields(node)
    assert details["operator"] == "aten::add.out"
    assert details["result"] == "float32[2, 4], 32 B"
    assert source_line("+ image)") in details["source"]
    times = "5: mean {mean} ms, min {min}, p10 {p10}, p90 {p90}, max {max}"
    assert details["runs"] == times.format(**statistics(CALLS[6].times))
    assert names(section(node, "Producers")) == names(producers) == ["tanh_5", "image"]
    assert names(section(node, "Consumers")) == names(consumers) == ["mm_7"]


def test_a_type_and_a_module(timed):
    _, kind, module = piped(timed.arguments, "type tanh", "module blocks.1")
    assert (fields(kind)["type"], fields(kind)["count"]) == ("aten::tanh.out", "3")
    assert names(section(kind, "Nodes")) == ["tanh_3", "tanh_5", "tanh_1"]
    assert names(section(kind, "Producers")) == ["mm_0", "mm_2", "mm_4"]
    assert names(section(kind, "Consumers")) == ["mm_2", "mm_4", "add_6"]

    assert fields(module)["time"] == "7.750 ms, 53.1% of the total"
    assert [row["module"] for row in rows(section(module, "Modules"))] == ["blocks.1.linear"]
    assert names(section(module, "Nodes")) == ["mm_2", "tanh_3"]
    producers = rows(section(module, "Producers"))
    assert [row["name"] for row in producers if row["operator"] != "(constant)"] == ["tanh_1"]
    assert names(section(module, "Consumers")) == ["mm_4"]


def test_a_constant_has_statistics(timed):
    w = torch.export.load(timed.source).state_dict[f"{HEAD}.weight"].detach().double()
    _, node = piped([timed.source], f"node {HEAD}.weight")
    assert fields(node)["values"] == (
        f"min {w.min():.4g}, mean {w.mean():.4g}, max {w.max():.4g}, "
        f"deviation {w.std(correction=0):.4g}, 0 zeros"
    )


def test_ways_to_name_a_node(timed):
    _, found = piped(timed.arguments, "find " + source_line("+ image)"))
    [number] = [row["#"] for row in rows(section(found, "Nodes")) if row["name"] == "add_6"]
    _, *answers = piped(
        timed.arguments, "add_6", "select add_6", "NODE  add_6 ", number, f"no #{number}"
    )
    assert {fields(answer)["call"] for answer in answers} == {f"add_6 (#{number})"}


def test_verbose_adds_arguments_and_metadata(timed):
    _, plain, _, switched = piped(timed.arguments, "add_6", "verbose", "add_6")
    overview, verbose = piped([*timed.arguments, "--verbose"], "add_6")
    assert verbose.strip() == switched.strip()
    assert "Arguments" not in plain
    assert "instruction" not in fields(plain)
    assert fields(section(verbose, "Arguments"))["other"] == "%image"
    assert fields(verbose)["instruction"] == "6"
    assert "arguments: self=%tanh_5, other=%image, alpha=1" in overview


def test_every_method(timed, source):
    taper("compile", timed.source, "--method", f"scale={source}", "-o", "both.pte")
    overview, _, inputs, back = piped(["both.pte"], "method scale", "inputs", "back")
    assert re.findall(r"^[* ]  (\w+) +\d+$", section(overview, "Graphs"), re.M) == [
        "forward",
        "scale",
    ]
    assert names(inputs) == ["image", "offset"]
    assert back.strip() == overview.strip()


def test_every_graph_of_a_record(timed):
    arguments = ["--etrecord", timed.record_of_executorch("m.etrecord")]
    _, table = piped(arguments, "graphs")
    graphs = re.findall(r"^[* ]  (\S+) +\d+", table, re.MULTILINE)
    assert len(graphs) > 1
    _, *overviews = piped(arguments, *(f"graph {graph}" for graph in graphs))
    assert [fields(overview)["graph"].partition(":")[0] for overview in overviews] == graphs


def test_a_delegate_holds_its_calls(timed):
    taper("compile", timed.source, "--backend", "vulkan", "-o", "gpu.pte")
    _, operators = piped(["gpu.pte"], "operators")
    delegate, *calls = rows(operators)
    assert {call["inside"] for call in calls} == {delegate["name"]}
    _, node = piped(["gpu.pte"], f"node {delegate['#']}")
    assert {call["name"] for call in calls} <= set(names(section(node, "Holds")))
    assert "image" in names(section(node, "Producers"))
    assert [row["operator"] for row in rows(section(node, "Consumers"))] == ["(output)"]


def test_mistakes_are_explained_and_it_goes_on(timed):
    mistakes = {
        "tpyes": "there is no command `tpyes`; did you mean `types`?",
        "o": "there is no command `o`; did you mean `overview` or `operators` or `outputs`?",
        "node tanj_3": "there is no node `tanj_3`; did you mean `tanh_3`?",
        "node 999": "there is no node `999`",
        "node 99999999999999999999": "there is no node `99999999999999999999`",
        "node tanh": "3 names contain `tanh`: tanh_1, tanh_3, tanh_5",
        "module": "usage: module NAME",
        "inputs now": "usage: inputs",
        "producers": "select a node, a type or a module first",
        "back": "there is nothing to go back to",
        "slowest": "this graph has no times; --etdump attaches them",
        "\x1b[2J\0": r"there is no command `\x1b[2J\x00`; `help` lists them",
    }
    script = "\n".join([*mistakes, "node add_6"])
    done = taper("inspect", timed.program, "--terminal_mode", input=script)
    assert done.stderr.splitlines() == [f"error: {message}" for message in mistakes.values()]
    assert "forward> node add_6\ncall " in done.stdout
    assert "\x1b" not in done.stdout


def test_a_script_saved_on_windows(timed):
    arguments = ["inspect", timed.program, "--run_name", "a", "--terminal_mode"]
    saved = taper(*arguments, input="\ufeffinputs\r\n\r\n\ttypes \r\nquit\r\noutputs")
    assert saved.stdout == taper(*arguments, input="inputs\ntypes\nquit\n").stdout
    assert saved.stderr == ""


def test_a_program_can_take_turns_with_it(timed):
    command = [BUILD / "taper", "inspect", timed.program, "--terminal_mode"]
    child = PopenSpawn(command)
    child.sendline("node add_6")
    child.expect_exact("forward> node add_6\ncall ")
    child.sendeof()
    assert child.wait() == 0


def test_output_that_cannot_be_written_is_an_error(timed):
    command = [BUILD / "taper", "inspect", timed.program, "--terminal_mode"]
    with Path("/dev/full").open("w") as full:
        done = subprocess.run(command, input=b"", stdout=full, stderr=subprocess.PIPE)
    assert done.returncode == 1
    assert done.stderr.startswith(b"error: cannot write standard output")


def test_the_manual_has_every_command(timed):
    _, listed = piped([timed.program], "help")
    manual = (ROOT / "docs/debugger.md").read_text()
    assert [usage for usage in fields(listed) if f"`{usage}`" not in manual.replace("\\", "")] == []


@pytest.mark.parametrize("width", [1, 20, 50, 80])
def test_no_line_is_too_wide(timed, tmp_path, width):
    program = timed.with_head_called("層".encode() * 8, tmp_path / "wide.pte")
    commands = "help inputs constants operators outputs types modules graphs mm_7 blocks oops"
    done = taper(
        *["inspect", *with_dump(program), "--terminal_mode", "--verbose"],
        input=commands.replace(" ", "\n"),
        env=os.environ | {"COLUMNS": str(width)},
    )
    widest = max(map(wcswidth, (done.stdout + done.stderr).splitlines()))
    assert 0.9 * width <= widest <= max(width, 2)  # A wide character cannot be split.


# At a terminal


class Terminal:
    """Runs the debugger in an emulated terminal."""

    PROMPT = re.compile(r"\n[^\r\n]*> \Z")

    def __init__(self, arguments, columns=80, lines=24):
        self.screen = pyte.Screen(columns, lines)
        self.write = pyte.Stream(self.screen).feed
        words = ["inspect", *map(str, arguments), "--terminal_mode"]
        self.child = pexpect.spawn(
            str(BUILD / "taper"), words, dimensions=(lines, columns), encoding="utf-8"
        )
        self.child.delaybeforesend = None
        self.child.logfile_read = self
        self.overview = self.answer()

    def flush(self):
        """Lets pexpect take this for a file."""

    @property
    def line(self):
        """The one that the cursor is on."""
        return self.screen.display[self.screen.cursor.y].rstrip()

    def press(self, keys, shows):
        self.child.send(keys)
        while self.line != shows:
            self.child.read_nonblocking(4096, timeout=30)

    def answer(self):
        self.child.expect(self.PROMPT)
        return self.child.before.replace("\r", "")

    def enter(self, keys=""):
        self.child.send(keys + "\r")
        return self.answer().partition("\n")[2]

    def resize(self, columns):
        self.screen.resize(columns=columns)
        self.child.setwinsize(self.screen.lines, columns)

    def status_after(self, keys):
        self.child.send(keys)
        self.child.expect(pexpect.EOF)
        return self.child.wait()


@pytest.fixture
def start():
    """Makes terminals, and closes them after the test."""
    with ExitStack() as stack:

        def start(*arguments, **options):
            terminal = Terminal(*arguments, **options)
            stack.enter_context(terminal.child)
            return terminal

        yield start


def test_going_down_and_back(timed, start):
    terminal = start(timed.arguments, lines=60)
    assert "Operators, slowest first (5 of 8; see `slowest`)" in terminal.overview
    steps = [
        ("module blocks.1", "blocks.1"),
        ("mm_2", "mm_2"),
        ("type tanh", "aten::tanh.out"),
    ]
    screens = []
    for command, place in steps:
        screens.append((terminal.enter(command), terminal.line))
        assert terminal.line == f"forward/{place}>"
    for screen in reversed(screens[:-1]):
        assert (terminal.enter("back"), terminal.line) == screen
    assert terminal.overview.startswith(terminal.enter("back"))
    assert terminal.line == "forward>"
    assert terminal.status_after("quit\r") == 0


def test_history_and_editing(timed, start):
    terminal = start(timed.arguments)
    inputs = terminal.enter("inputs")
    terminal.enter("types")
    terminal.press(UP, shows="forward> types")
    terminal.press(UP, shows="forward> inputs")
    terminal.press(DOWN, shows="forward> types")
    terminal.press(UP, shows="forward> inputs")
    assert terminal.enter() == inputs
    assert "aten::tanh.out" in terminal.enter(CTRL_R + "typ")
    terminal.press("node tnh_1" + 4 * LEFT + "a", shows="forward> node tanh_1")
    terminal.enter()
    assert terminal.line == "forward/tanh_1>"


def test_completion(timed, start):
    terminal = start(timed.arguments)
    terminal.press("oper\t", shows="forward> operators")
    terminal.press(CTRL_U + "no\tim\t", shows="forward> node image")
    terminal.press(CTRL_U + "type \t", shows="forward> type aten::")
    terminal.press("t\t", shows="forward> type aten::tanh.out")
    terminal.press(CTRL_U + "module b\t", shows="forward> module blocks")
    terminal.press(".\t1", shows="forward> module blocks.1")
    above = terminal.screen.display[terminal.screen.cursor.y - 1].split()
    assert above == [f"blocks.{k}{inner}" for k in range(3) for inner in ["", ".linear"]]
    terminal.press(CTRL_U + "mm_7\t", shows="forward> mm_7")
    assert fields(terminal.enter())["module"] == HEAD


def test_it_follows_the_window(timed, start):
    terminal = start(timed.arguments, columns=200)
    assert HEAD in terminal.enter("operators")
    terminal.resize(60)
    narrow = terminal.enter("operators")
    assert max(map(len, narrow.splitlines())) <= 60
    assert names(narrow) == [call.name for call in CALLS]
    terminal.resize(80)
    assert list(rows(terminal.enter("modules"))[0])[-5:] == ["mean", "min", "p10", "p90", "max"]


def test_a_long_answer_comes_in_pages(timed, start):
    terminal = start(timed.arguments, columns=200, lines=8)
    _, whole = piped(timed.arguments, "help")
    whole = whole.splitlines()
    notice = "… {} more lines: press Enter for a page, or type `more all`"
    assert terminal.enter("help").splitlines() == [*whole[:6], notice.format(len(whole) - 6)]
    assert terminal.enter().splitlines() == [*whole[6:12], notice.format(len(whole) - 12)]
    assert terminal.enter("more all").splitlines() == whole[12:]


def test_ctrl_c_drops_the_line_and_ctrl_d_ends(timed, start):
    terminal = start(timed.arguments)
    terminal.enter("add_6")
    terminal.press("quit", shows="forward/add_6> quit")
    terminal.child.send(CTRL_C)
    assert "^C" in terminal.answer()
    assert names(terminal.enter("consumers")) == ["mm_7"]
    terminal.press(2 * UP, shows="forward/add_6> add_6")
    assert terminal.status_after(CTRL_U + CTRL_D) == 0
    assert (terminal.line, terminal.screen.cursor.x) == ("", 0)


@pytest.mark.parametrize("is_killed", [False, True])
def test_the_terminal_is_left_as_it_was(timed, start, is_killed):
    terminal = start(timed.arguments)
    terminal.press("in", shows="forward> in")
    assert not terminal.child.getecho()
    if is_killed:
        terminal.child.kill(signal.SIGTERM)
    terminal.status_after("" if is_killed else CTRL_U + CTRL_D)
    _, _, _, modes, _, _, keys = termios.tcgetattr(terminal.child.child_fd)
    wanted = termios.ECHO | termios.ICANON
    assert (modes & wanted, keys[termios.VINTR]) == (wanted, CTRL_C.encode())


def test_hostile_names_stay_text(timed, start, tmp_path, monkeypatch):
    monkeypatch.setenv("LC_ALL", "C")
    program = timed.with_head_called(HOSTILE, tmp_path / "\x1b[2J.pte")
    arguments = [*with_dump(program), "--run_name", "\x1b]0;y\x07", "--verbose"]
    terminal = start(arguments, columns=200, lines=100)
    answers = [terminal.overview, *map(terminal.enter, ["modules", "mm_7", "find 層"])]
    assert all(HOSTILE_AS_TEXT in answer for answer in answers)
    assert not re.search(r"[\x00-\x09\x0b-\x1f\x7f-\x9f]", "".join(answers))

    terminal.press("module \\\t", shows=f"forward/mm_7> module {HOSTILE_AS_TEXT}")
    assert section(terminal.enter(), "Nodes").splitlines()[1].split()[1] == "mm_7"
    assert terminal.line == f"forward/{HOSTILE_AS_TEXT}>"
    assert terminal.screen.title == ""
