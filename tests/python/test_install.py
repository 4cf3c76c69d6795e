"""What users install: the wheel, the source by URL, the libraries and the completions."""

import json
import os
import re
import shutil
import subprocess
import sys
import termios
from contextlib import contextmanager
from pathlib import Path

import pytest
from harness import BUILD, ROOT
from pexpect.fdpexpect import fdspawn

pytestmark = pytest.mark.xdist_group("install")

TOTAL = ROOT / "tests" / "c_api" / "total.pte"
DIGITS = ROOT / "examples" / "digits"
TOOLS = Path(sys.executable).parent
# What the manylinux policy lets a wheel expect of any system.
SYSTEM = re.compile(r"linux-vdso|ld-linux|lib(c|m|dl|rt|pthread|stdc\+\+|gcc_s|z)\.so")


def output_of(*command, status=0, **options):
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, **options)
    assert done.returncode == status, done.stdout + done.stderr
    return done.stdout


# Other tests get an empty cache folder, where these would have to compile everything again.
CCACHE = output_of("ccache", "--get-config", "cache_dir").strip()
UV_CACHE = output_of(TOOLS / "uv", "cache", "dir").strip()


@pytest.fixture(autouse=True)
def _with_the_objects_of_the_main_build(monkeypatch):
    monkeypatch.setenv("CCACHE_DIR", CCACHE)
    monkeypatch.setenv("CMAKE_CXX_COMPILER_LAUNCHER", "ccache")  # The consumers share objects.
    monkeypatch.setenv("UV_CACHE_DIR", UV_CACHE)
    monkeypatch.setenv(
        "CARGO_TARGET_DIR", os.environ.get("CARGO_TARGET_DIR", f"{ROOT}/build-cargo")
    )


USE = f"""
import importlib.metadata, importlib.util, pathlib, pickle, numpy, taper
assert importlib.util.find_spec("torch") is None
for source in pathlib.Path(taper.__file__).parent.rglob("*.py"):
    compile(source.read_text(), source, "exec")
assert importlib.metadata.entry_points(group="torch_dynamo_backends").names == {{"taper"}}
taper.compile({str(DIGITS / "digits.pt2")!r}).save("digits.pte")
model, seven = taper.load("digits.pte"), numpy.load({str(DIGITS / "seven.npy")!r})
assert model.check(seven, against={str(DIGITS / "digits.pt2")!r})
try:
    model(seven[..., 1:])
except taper.InvalidArgumentError:
    print(pickle.loads(pickle.dumps(model))(seven.tolist())[0].item())
"""


def python_of(version):
    output_of(ROOT / "scripts" / "install_from_conda.sh", f"python{version}")
    return ROOT / ".cache" / f"python{version}" / "bin" / "python"


def use_package():
    """In `env`, which has NumPy and no PyTorch."""
    done = subprocess.run(["env/bin/python", "-W", "error", "-c", USE], capture_output=True)
    assert (done.returncode, done.stdout, done.stderr) == (0, b"7\n", b"")
    output_of("env/bin/taper", "compile", DIGITS / "digits.pt2", "-o", "command.pte")
    assert Path("command.pte").read_bytes() == Path("digits.pte").read_bytes()
    assert "output0" in output_of("env/bin/taper", "run", "command.pte", "-i", DIGITS / "seven.npy")
    assert Path("env/share/bash-completion/completions/taper").exists()


def test_the_stable_wheel_uses_the_stable_abi_alone():
    (wheel,) = (ROOT / "dist" / "abi3").glob("taper_pte-*-cp312-abi3-manylinux*.whl")
    report = json.loads(output_of(TOOLS / "abi3audit", "--strict", "--report", wheel))
    (module,) = report["specs"][str(wheel)]["wheel"]
    assert module["name"] == "_native.abi3.so"
    assert module["result"]["is_abi3"]
    assert module["result"]["is_abi3_baseline_compatible"]


@pytest.mark.parametrize("version", ["own", "3.12", "3.15"])
def test_a_wheel_brings_its_own_libraries(version):
    (wheel,) = ROOT.glob("dist/*.whl" if version == "own" else "dist/abi3/*.whl")
    python = sys.executable if version == "own" else python_of(version)
    output_of(TOOLS / "uv", "venv", "--python", python, "env")
    output_of(TOOLS / "uv", "pip", "install", "--python", "env", wheel)
    use_package()
    (packages,) = Path("env/lib").absolute().glob("*/site-packages")
    binaries = [*packages.glob("taper/*.so"), *packages.glob("taper_pte.scripts/*")]
    assert len(binaries) == 2
    for binary in binaries:
        for line in output_of("ldd", binary).splitlines():
            assert str(packages) in line or SYSTEM.search(line), line


def test_pip_builds_a_git_url_for_the_oldest_python():
    for name in output_of("git", "ls-files", "-co", "--exclude-standard", cwd=ROOT).splitlines():
        if (ROOT / name).exists():
            Path("clone", name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, Path("clone", name))
    git = ["git", "-C", "clone", "-c", "user.name=test", "-c", "user.email=test@example.com"]
    for words in ["init"], ["add", "."], ["commit", "--message", "Add all"]:
        output_of(*git, *words)
    python, url = python_of("3.10"), f"git+{Path('clone').absolute().as_uri()}"
    output_of(TOOLS / "uv", "venv", "--python", python, "env")
    output_of(python, "-m", "pip", "--python", "env", "install", "--no-compile", url)
    use_package()


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    """It has been moved since it was installed."""
    folder = tmp_path_factory.mktemp("install")
    output_of("cmake", "--install", BUILD, "--prefix", folder / "first")
    return (folder / "first").rename(folder / "prefix")


def configure_consumer(prefix, components, *flags, **options):
    flags = [f"-DCMAKE_PREFIX_PATH={prefix}", f"-DCOMPONENTS={components}", *flags]
    folders = ["-S", ROOT / "tests" / "consumer", "-B", "app"]
    output_of("cmake", "-G", "Ninja", *folders, "-DCMAKE_BUILD_TYPE=Release", *flags, **options)


def build_consumer(prefix, components, *flags):
    configure_consumer(prefix, components, *flags)
    output_of("cmake", "--build", "app")
    assert output_of("app/run", TOTAL) == "1 2 3 4 5 6 "
    assert output_of("app/run", "absent", status=1).startswith("error: cannot open absent")
    assert ("libtaper_runtime" in output_of("ldd", "app/run")) == ("shared" in components)


@pytest.mark.parametrize("kind", ["static", "shared"])
def test_another_project_finds_the_libraries(prefix, kind):
    build_consumer(prefix, f"text;{kind}")
    assert "not that of a language model" in output_of("app/generate", TOTAL, "Hi", status=1)
    assert output_of("app/compile", TOTAL, "again.pte") == "float32[2, 3]"
    assert "cannot open absent" in output_of("app/compile", "absent", "again.pte", status=1)


@pytest.mark.parametrize("kind", ["static", "shared"])
def test_the_runtime_alone_asks_for_nothing_of_the_compilers(prefix, kind):
    build_consumer(prefix, f"runtime;{kind}")
    assert not Path("app/compile").exists()
    assert not re.search("simdjson|OPENSSL|libzip|isal", Path("app/CMakeCache.txt").read_text())


def test_the_compilers_dependencies_are_required_only_if_it_is_named(prefix):
    without_simdjson = "-DCMAKE_DISABLE_FIND_PACKAGE_simdjson=ON"
    build_consumer(prefix, "", without_simdjson)
    assert not Path("app/compile").exists()
    configure_consumer(prefix, "compiler", without_simdjson, status=1)


def install_variant(name, *options):
    # At the depth of the other builds, where ccache knows the objects.
    build, installed = ROOT / f"build-{name}", Path("prefix").absolute()
    options = [*options, "-DTAPER_BUILD_TESTS=OFF"]
    output_of("cmake", "--preset", "release", "-B", build, *options, cwd=ROOT)
    output_of("cmake", "--build", build, "--target", "taper_libraries")
    output_of("cmake", "--install", build, "--prefix", installed)
    return installed


def needs_of(prefix, archive):
    (path,) = prefix.rglob(archive)
    return output_of("nm", "--demangle", "--undefined-only", path)


OPENVINO_SYMBOLS = re.compile(r"taper::openvino::|\b(popen|memfd_create)\b")


def test_the_compiler_builds_without_the_tools_and_the_optional_engines():
    options = ["TAPER_BUILD_TOOLS", "TAPER_WITH_OPENVINO", "TAPER_WITH_VULKAN"]
    installed = install_variant("compiler", *(f"-D{option}=OFF" for option in options))
    assert not (installed / "bin").exists()
    assert not OPENVINO_SYMBOLS.search(needs_of(installed, "libtaper.a"))
    build_consumer(installed, "compiler;static")
    assert output_of("app/compile", TOTAL, "again.pte") == "float32[2, 3]"


def test_an_application_with_the_cpu_engine_is_small():
    installed = install_variant("runtime", "-DTAPER_BUILD_COMPILER=OFF")
    build_consumer(installed, "static")
    assert not OPENVINO_SYMBOLS.search(needs_of(installed, "libtaper_runtime.a"))
    output_of("strip", "app/run")
    assert Path("app/run").stat().st_size <= 5.5 * 2**20


@pytest.mark.parametrize("library", ["libtaper.so", "libtaper_runtime.so", "libtaper_text.so"])
def test_only_the_public_api_is_exported(prefix, library):
    headers = "".join(path.read_text() for path in prefix.glob("include/taper/*.h"))
    public = set(re.findall(r"(\w+)\(", headers)) | {"operator"}
    (path,) = prefix.rglob(library)
    symbols = output_of("nm", "-DC", "--defined-only", "--format=just-symbols", path).splitlines()
    assert "taper_session_run" in symbols
    for symbol in symbols:
        name = re.sub(r"^(typeinfo|typeinfo name|vtable) for |[(\[=].*|~", "", symbol)
        assert re.fullmatch(r"taper(::|_)[\w:]+", name), symbol
        assert set(name.split("::")) - {"taper"} <= public, symbol


SETUP = {
    "bash": ("bash --norc", "source {}/bash-completion/completions/taper"),
    "zsh": ("zsh -f", "fpath=({}/zsh/site-functions $fpath); autoload compinit; compinit -uD"),
}
COMPLETIONS = {
    "taper insp": "taper inspect",
    "taper bench merge-": "taper bench merge-results",
    "taper gen": "taper generate",
    "taper chat m --temp": "taper chat m --temperature",
    "taper run m --loo": "taper run m --loop-limit",
    "taper compile m --backend xn": "taper compile m --backend xnnpack",
    "taper run m --precision fp1": "taper run m --precision fp16",
    "taper run m --device ref": "taper run m --device reference",
    "taper run --json mod": "taper run --json model.pte",
}


@contextmanager
def in_a_terminal(command, environment):
    """pexpect's own spawn runs Python in a fork of this process, which has many threads."""
    ours, theirs = os.openpty()
    termios.tcsetwinsize(theirs, (24, 500))
    streams = {"stdin": theirs, "stdout": theirs, "stderr": theirs}
    with subprocess.Popen(
        ["setsid", "--ctty", *command.split()], env=environment, **streams
    ) as shell:
        os.close(theirs)
        try:
            yield fdspawn(ours, encoding="utf-8")
        finally:
            shell.kill()
            os.close(ours)


@pytest.mark.parametrize("shell", ["bash", "zsh", "fish"])
def test_completions(prefix, shell):
    Path("model.pte").touch()
    environment = os.environ | {
        "PATH": f"{prefix}/bin:{os.environ['PATH']}",
        "HOME": str(Path.cwd()),
    }
    if shell == "fish":
        for typed, completed in COMPLETIONS.items():
            script = (
                f"source {prefix}/share/fish/vendor_completions.d/taper.fish; complete -C '{typed}'"
            )
            assert (
                output_of("fish", "-c", script, env=environment).split() == completed.split()[-1:]
            )
        return
    command, setup = SETUP[shell]
    with in_a_terminal(command, environment | {"TERM": "dumb"}) as terminal:
        terminal.sendline(setup.format(prefix / "share") + "; set -o emacs; PS1=$((1 + 1))'> '")
        for typed, completed in COMPLETIONS.items():
            terminal.expect_exact("2> ")  # Only now does the shell read keys.
            # Control-A goes to the start of the line, which is then echoed rather than run.
            terminal.sendline(f"{typed}\t\x01echo $((6 * 7)) ")
            terminal.expect(r"42 (taper.*?)\s*\r\n")
            assert terminal.match[1] == completed
