"""The manual's examples and links. manual.py says how a page is run."""

import os
import re
import shlex
import subprocess
import sys
from pathlib import Path
from urllib.parse import urlsplit

import pytest
from checkpoints import save_causal
from harness import BUILD, ROOT
from manual import anchors_of, code_of, examples_of, follow, links_of

pytestmark = pytest.mark.xdist_group("manual")

README = ROOT / "README.md"
FIRST_PAGE = ROOT / "docs" / "getting-started.md"
PAGES = [README, ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").glob("*.md"))]
LATER_PAGES = [page for page in PAGES if page != FIRST_PAGE and examples_of(page)]
# A block finds no other command, so one that lacks its mark cannot install or fetch anything.
COMMANDS = ["taper", "python", "cmake", "c++", "cc"]


def each(pages):
    return pytest.mark.parametrize("page", pages, ids=lambda page: page.stem)


@pytest.fixture(scope="module")
def environment(tmp_path_factory):
    """That of a reader who has installed the wheel, and the libraries as linux.md says."""
    home = tmp_path_factory.mktemp("home")
    install = ["cmake", "--install", BUILD, "--prefix", home / ".local"]
    subprocess.run(install, check=True, stdout=subprocess.DEVNULL)
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    commands = tmp_path_factory.mktemp("commands")
    for name in COMMANDS:
        (commands / name).write_text(f'#!/bin/sh\nPATH={shlex.quote(path)} exec {name} "$@"\n')
        (commands / name).chmod(0o755)
    return os.environ | {"HOME": str(home), "PATH": str(commands)}


@pytest.fixture(scope="module")
def first_page_folder(tmp_path_factory, environment):
    folder = tmp_path_factory.mktemp("getting-started")
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        follow(FIRST_PAGE, environment)
    return folder


def test_the_first_page(first_page_folder):
    assert (first_page_folder / "classifier.pte").exists()


@each(LATER_PAGES)
def test_the_examples_of(page, first_page_folder, environment):
    """Later pages use the models and inputs that the first one made."""
    for file in first_page_folder.iterdir():
        if file.suffix in {".pt2", ".pte", ".npy", ".png", ".rgb"}:
            Path(file.name).hardlink_to(file)
    Path("examples").symlink_to(ROOT / "examples")
    # A folder goes before a name on the hub. The real model would take half a minute to compile.
    for name in set(re.findall(r'from_pretrained\("([\w-]+/[\w.-]+)"', page.read_text())):
        save_causal(name, max_position_embeddings=512)
    follow(page, environment)


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ("```sh\nfalse\necho late\n```", "false"),
        ("```sh\necho error: x\n```\n```text\nerror: x\n```", "echo"),
        ("```sh\necho 1.5\n```\n```text\n1.6\n```", "is now"),
        ("```sh\necho 1.5 at 2\n```\n<!-- varies: so -->\n```text\n1.6 at 3\n```", "is now"),
        ("```python\nprint('a\\nb')\n```\n```text\n...\na\n```", "is now"),
        ("<!-- not run: -->\n```sh\nfalse\n```", "false"),
        ("```sh\nmake --version\n```", "make: command not found"),
        ("```c\nreturn 1;\n```", "fragments"),
        ("```swift\nlet x = 1\n```", "mark it"),
    ],
)
def test_a_wrong_page_fails(text, complaint, environment):
    page = Path("page.md").absolute()
    page.write_text(text)
    with pytest.raises(AssertionError, match=complaint):
        follow(page, environment)


def targets_of(page):
    """The file and the anchor of each link that stays in the project."""
    links = [link for link in map(urlsplit, links_of(page)) if not link.scheme]
    return [((page.parent / (link.path or page.name)).resolve(), link.fragment) for link in links]


@each(PAGES)
def test_the_links_of(page):
    broken = [
        f"{file}#{anchor}"
        for file, anchor in targets_of(page)
        if not file.exists() or (anchor and anchor not in anchors_of(file))
    ]
    assert broken == []


def test_the_make_targets_that_it_names_exist():
    """Most stand in blocks that are not run."""
    rules = "".join(file.read_text() for file in [ROOT / "Makefile", *ROOT.glob("*/*.mk")])
    targets = {name for names in re.findall(r"^([\w -]+):", rules, re.M) for name in names.split()}
    named = set(re.findall(r"^make ([a-z][\w-]*)", "\n".join(map(code_of, PAGES)), re.M))
    assert "wheel" in named
    assert named - targets == set()


def test_every_page_can_be_reached_from_the_readme():
    reached = [README]
    for page in reached:
        reached += {file for file, _ in targets_of(page)} & set(PAGES) - set(reached)
    assert set(PAGES) - set(reached) == set()
