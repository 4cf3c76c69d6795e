"""Merging, comparing and charting results."""

import json
import random
from pathlib import Path

import pytest
from harness import failure
from playwright.sync_api import expect
from suites import bench, benchmark, names_in, write_results

STEADY = [9.9, 10, 10.1] * 3
MARKUP = "</script><img src=x onerror=alert(1)> `a` | @b"


def scaled(times, factor):
    return [time * factor for time in times]


def compare(base, new, *flags, status, **more):
    files = write_results("base.json", base), write_results("new.json", new, "def", **more)
    return bench("compare", *files, *flags, status=status)


def verdicts(base, new, *flags, **options):
    entries = json.loads(compare(base, new, "--json", *flags, **options).stdout)["entries"]
    return {entry["name"]: entry["verdict"] for entry in entries}


def test_shards_are_joined_in_order():
    failed = {"info": benchmark("c", [1])["info"], "message": "it broke"}
    first = write_results("1.json", [benchmark("z", [1])], note="kept")
    second = write_results(
        "2.json", [benchmark("a", [1]), benchmark("z", [2])], other=1, failures=[failed]
    )
    done = bench("merge-results", first, second)
    merged = json.loads(done.stdout)
    assert names_in(merged) == ["z", "a", "z"]
    assert list(merged) == ["commit", "benchmarks", "note", "failures"]
    assert merged["failures"] == [failed]
    assert done.stdout.count("\n") == 1
    assert done.stderr == "warning: 2.json: the id id of z (z) is repeated from 1.json\n"


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ('{"commit": "other", "benchmarks": []}', 'commit "other", and good.json is of "abc"'),
        ('{"benchmarks": []}', "no 'commit'"),
        ('{"commit": "abc"}', "no 'benchmarks'"),
        ('{"commit": "abc", "benchmarks": {}}', "an array is expected"),
        ("[]", "not an object"),
        ('{"commit": ', "not valid JSON"),
        ("", "not valid JSON"),
        pytest.param("[" * 100_000, "nests over", id="deep"),
    ],
)
def test_a_file_that_cannot_be_merged_is_named(content, message):
    Path("bad.json").write_text(content)
    error = failure("bench", "merge-results", write_results("good.json", []), "bad.json")
    assert error.startswith("error: bad.json: ")
    assert message in error


def test_a_change_must_exceed_both_the_threshold_and_the_noise():
    wild = [5, 10, 15] * 3
    names = ["slower", "faster", "slightly", "wild", "dropped"]
    base = [benchmark(name, wild if name == "wild" else STEADY) for name in names]
    new = [
        benchmark("added", STEADY),
        benchmark("wild", scaled(wild, 1.3)),
        benchmark("slightly", scaled(STEADY, 1.04)),
        benchmark("faster", scaled(STEADY, 0.8)),
        benchmark("slower", scaled(STEADY, 1.15)),
    ]
    assert list(verdicts(base, new, status=1).items()) == [
        ("slower", "regressed"),
        ("faster", "improved"),
        ("wild", "within noise"),
        ("slightly", "same"),
        ("added", "new"),
        ("dropped", "missing"),
    ]
    assert verdicts(base, new, "--threshold", "3%", status=1)["slightly"] == "regressed"
    assert verdicts(base, new, "--threshold", "16", status=0)["slower"] == "same"
    assert verdicts(base, new, "--metric", "memory", status=0)["slower"] == "same"
    row = compare(base, new, status=1).stdout.splitlines()[1].split()
    assert row == ["slower", "10.0", "ms", "11.5", "ms", "+15.0%", "±2.0%", "regressed"]


@pytest.mark.parametrize(("count", "critical"), [(2, 6.965), (3, 3.747), (6, 2.764), (61, 2.358)])
def test_the_noise_of_a_summary_is_that_of_students_table(count, critical):
    """With equal counts and spreads, there are 2 (n - 1) degrees of freedom."""
    entry = benchmark("a", [1] * count)
    entry["metrics"]["real_time"] = {"mean": 10, "stddev": 1, "unit": "ms"}
    [change] = json.loads(compare([entry], [entry], "--json", status=0).stdout)["entries"]
    assert change["base"] == 10
    assert 10 * change["noise"] / (2 / count) ** 0.5 == pytest.approx(critical, abs=1e-3)


def test_a_few_wild_repetitions_neither_hide_a_change_nor_make_one():
    steady = [9, 9, 9, 10, 10, 10, 10, 11, 11, 11]
    wild = [1, 2, *steady[2:-2], 50, 90]
    done = compare([benchmark("a", steady)], [benchmark("a", wild)], "--json", status=0)
    [change] = json.loads(done.stdout)["entries"]
    assert change["change"] == pytest.approx(0)
    # Six are kept of each, the clamped squares sum to 6, and t is 2.764 at 10 degrees of freedom.
    assert change["noise"] == pytest.approx(2.764 * (2 * 6 / (6 * 5)) ** 0.5 / 10, abs=1e-4)
    slower = benchmark("a", [1, *scaled(STEADY, 1.15)])
    assert verdicts([benchmark("a", STEADY)], [slower], status=1) == {"a": "regressed"}


def test_chance_raises_no_alarm_in_a_large_table_and_a_slowdown_does():
    generator = random.Random(0)

    def measure(slowed=None):
        return [
            benchmark(
                f"b{k}", [generator.gauss(11.5 if k == slowed else 10, 0.4) for _ in range(10)]
            )
            for k in range(100)
        ]

    for _ in range(10):
        compare(measure(), measure(), "--threshold", "0", status=0)
    called = verdicts(measure(), measure(slowed=7), status=1)
    assert [name for name, verdict in called.items() if verdict == "regressed"] == ["b7"]


def test_an_entry_that_now_fails_is_a_regression():
    entry = benchmark("a", STEADY)
    failures = [{"info": entry["info"], "message": "it broke"}]
    assert verdicts([entry], [], status=1, failures=failures) == {"a": "failed"}
    broken = write_results("broken.json", [], failures=failures)
    assert "1 still failing" in bench("compare", broken, broken).stdout
    assert "1 new" in bench("compare", broken, "base.json").stdout


def test_what_cannot_be_judged_is_said():
    once = compare([benchmark("a", [1])], [benchmark("a", [2], machine="another")], status=0)
    assert "one repetition" in once.stderr
    assert "the machines differ: a machine and another" in once.stderr
    entry = benchmark("a", STEADY)
    assert "nothing to compare" in compare([entry], [benchmark("b", STEADY)], status=1).stderr
    assert "NEW has 'a' twice" in compare([entry], [entry, entry], status=1).stderr
    assert verdicts([benchmark("a", [0, 0])], [entry], status=1) == {"a": "regressed"}


def test_markdown_keeps_names_as_text():
    base = [benchmark(MARKUP, STEADY), benchmark("calm", STEADY)]
    new = [benchmark(MARKUP, scaled(STEADY, 2)), base[1]]
    called, folded = compare(base, new, "--markdown", status=1).stdout.split("<details>")
    assert (
        r"| `` </script><img src=x onerror=alert(1)> `a` \| @b `` | 10.0 ms | 20.0 ms |" in called
    )
    assert "| `calm` | 10.0 ms | 10.0 ms | +0.0% |" in folded


def test_the_report_charts_engines_and_history(page):
    def entries(ours):
        return [
            benchmark("net peer", scaled(STEADY, 2)),
            benchmark("net ours", scaled(STEADY, ours)),
            benchmark(MARKUP, STEADY, model=MARKUP),
        ]

    failed = {"info": benchmark("net broken", [1])["info"], "message": MARKUP}
    files = [
        write_results("new-0.json", entries(1)[:1], "new", commit_time=2000),
        write_results("old.json", entries(4), "old", commit_time=1000),
        write_results("new-1.json", entries(1)[1:], "new", commit_time=2000, failures=[failed]),
    ]
    assert bench("report", *files).stdout == "wrote report.html\n"
    problems = []
    page.on("pageerror", problems.append)
    page.on("console", problems.append)
    page.goto(Path("report.html").resolve().as_uri())

    card = page.locator("#engines .card", has=page.get_by_role("heading", name="net", exact=True))
    expect(card.locator(".bar")).to_have_text(
        ["ours10.0 ms1.00\N{MULTIPLICATION SIGN}", "peer20.0 ms2.00\N{MULTIPLICATION SIGN}"]
    )
    ours, peer = (bar.bounding_box()["width"] for bar in card.locator(".fill").all())
    assert peer == pytest.approx(2 * ours, abs=1)
    card.get_by_text("broken failed").click()
    expect(card.locator("code")).to_have_text(MARKUP)

    history = page.locator("#history .card").first
    expect(history.locator(".commit")).to_have_text(["new", "old"])
    old, new = (
        dot.bounding_box() for dot in history.locator(".series").nth(1).locator("circle").all()
    )
    assert old["x"] < new["x"]
    assert old["y"] < new["y"]

    page.get_by_label("Commit").select_option("old")
    expect(card.locator(".bar")).to_have_text(
        ["peer20.0 ms1.00\N{MULTIPLICATION SIGN}", "ours40.0 ms2.00\N{MULTIPLICATION SIGN}"]
    )
    page.get_by_label("Metric").select_option("Peak memory")
    expect(card.locator(".bar").first).to_contain_text("8.0 MiB")
    assert page.locator("img").count() == 0

    bench("report", files[1], files[1], "-o", "twice.html")
    page.goto(Path("twice.html").resolve().as_uri())
    expect(page.get_by_label("Commit").locator("option")).to_have_text(["old", "old (2)"])
    assert problems == []
    assert "would replace" in failure("bench", "report", *files, "-o", files[0])
