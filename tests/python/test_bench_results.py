"""Merging and comparing results."""

import json
import math
import random
from pathlib import Path

import pytest
from harness import failure
from suites import MARKUP, STEADY, bench, benchmark, failed, names_in, scaled, write_results

NOISY = "within noise"


def compare(base, new, *flags, status, **more):
    files = write_results("base.json", base), write_results("new.json", new, "def", **more)
    return bench("compare", *files, *flags, status=status)


def verdicts(base, new, *flags, **options):
    entries = json.loads(compare(base, new, "--json", *flags, **options).stdout)["entries"]
    return {entry["name"]: entry["verdict"] for entry in entries}


def test_shards_are_joined_in_order():
    failures = [failed("c", "it broke")]
    first = write_results("1.json", [benchmark("z", [1])], note="kept")
    second = write_results(
        "2.json", [benchmark("a", [1]), benchmark("z", [2])], other=1, failures=failures
    )
    done = bench("merge-results", first, second)
    merged = json.loads(done.stdout)
    assert names_in(merged) == ["z", "a", "z"]
    assert list(merged) == ["commit", "benchmarks", "note", "failures"]
    assert merged["failures"] == failures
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
        ("wild", NOISY),
        ("slightly", "same"),
        ("added", "new"),
        ("dropped", "missing"),
    ]
    assert verdicts(base, new, "--threshold", "3%", status=1)["slightly"] == "regressed"
    assert verdicts(base, new, "--threshold", "17", status=0)["slower"] == "same"
    assert verdicts(base, new, "--metric", "memory", status=0)["slower"] == "same"
    row = compare(base, new, status=1).stdout.splitlines()[1].split()
    assert row == ["slower", "10.0", "ms", "11.5", "ms", "+15.0%", "±1.8%", "regressed"]


@pytest.mark.parametrize(("count", "critical"), [(2, 6.965), (3, 3.747), (6, 2.764), (61, 2.358)])
def test_the_noise_of_a_summary_is_that_of_students_table(count, critical):
    """With equal counts and spreads, there are 2 (n - 1) degrees of freedom."""
    entry = benchmark("a", [1] * count)
    entry["metrics"]["real_time"] = {"mean": 10, "stddev": 1, "unit": "ms"}
    [change] = json.loads(compare([entry], [entry], "--json", status=0).stdout)["entries"]
    assert change["base"] == 10
    assert 10 * math.log1p(change["noise"]) / (2 / count) ** 0.5 == pytest.approx(
        critical, abs=1e-3
    )


def test_a_few_wild_repetitions_neither_hide_a_change_nor_make_one():
    steady = [9, 9, 9, 10, 10, 10, 10, 11, 11, 11]
    wild = [1, 2, *steady[2:-2], 50, 90]
    done = compare([benchmark("a", steady)], [benchmark("a", wild)], "--json", status=0)
    [change] = json.loads(done.stdout)["entries"]
    assert change["change"] == pytest.approx(0)
    # Six are kept of each, the clamped squares sum to 6, and t is 2.764 at 10 degrees of freedom.
    margin = 2.764 * (2 * 6 / (6 * 5)) ** 0.5 / 10
    assert math.log1p(change["noise"]) == pytest.approx(margin, abs=1e-4)
    slower = benchmark("a", [1, *scaled(STEADY, 1.15)])
    assert verdicts([benchmark("a", STEADY)], [slower], status=1) == {"a": "regressed"}


FEW_REPETITIONS = {
    "88 times slower": ([9, 10, 11], [790, 880, 970], "regressed"),
    "88 times faster": ([790, 880, 970], [9, 10, 11], "improved"),
    "88 times, with an outlier": ([9, 10, 40], [870, 880, 9000], "regressed"),
    "88 times, twice": ([9, 11], [700, 1060], "regressed"),
    "88 times, once": ([10], [880], "regressed"),
    "88 times, nine and one": (STEADY, [880], "regressed"),
    "three times": ([9, 10, 11], [27, 30, 33], "regressed"),
    "a half, steadily": ([9.9, 10, 10.1], [14.9, 15, 15.1], "regressed"),
    "a half, nine and two": (STEADY, [14.9, 15.1], "regressed"),
    "a half, with no spread": ([10] * 3, [15] * 3, "regressed"),
    "a half, unsteadily": ([8, 10, 12], [12, 15, 18], NOISY),
    "a gap only once trimmed": ([3, 6, 8, 10, 30], [5, 17, 22, 30, 60], NOISY),
    "one outlier": ([9.9, 10, 10.1], [9.9, 10, 900], NOISY),
    "doubled, once": ([10], [20], NOISY),
    "equal, once": ([10], [10], NOISY),
    "equal, unsteadily": ([5, 10, 15], [5, 10, 15], NOISY),
    "equal, steadily": ([9.9, 10, 10.1], [9.9, 10, 10.1], "same"),
    "equal, with no spread": ([10, 10], [10, 10], "same"),
    "zero": ([0, 0], [0, 0], "same"),
    "from zero": ([0, 0], [9, 11], "regressed"),
    "to zero": ([9, 11], [0, 0], "improved"),
    "some zeros": ([0, 0, 1], [0, 1, 1], NOISY),
}


@pytest.mark.parametrize("has_rows", [True, False])
def test_few_repetitions_show_a_large_change_even_in_a_long_table(has_rows):
    others = [benchmark(f"b{k}", STEADY) for k in range(200)]
    base, new = (
        [benchmark(name, case[side]) for name, case in FEW_REPETITIONS.items()] for side in (0, 1)
    )
    expected = {name: verdict for name, (*_, verdict) in FEW_REPETITIONS.items()}
    if not has_rows:
        expected = {name: expected[name] for name in ["88 times slower", "one outlier"]}
        for entry in base + new:
            del entry["metrics"]["raw_data"]
    found = verdicts(base + others, new + others, status=1)
    assert {name: found[name] for name in expected} == expected


NOISES = {
    "normal": lambda draw: draw.lognormvariate(0, 0.05),
    "heavy tails": lambda draw: draw.paretovariate(10) / draw.paretovariate(10),
    "stalls": lambda draw: draw.gauss(1, 0.03) * (draw.uniform(1, 3) if draw.random() < 0.1 else 1),
}


@pytest.mark.parametrize("noise", NOISES)
@pytest.mark.parametrize(("count", "factor"), [(1, 88), (2, 88), (3, 10), (10, 3)])
def test_chance_raises_no_alarm_in_a_long_table_and_a_slowdown_does(noise, count, factor):
    draw = random.Random(0)

    def measure(slowed=0):
        times = ([NOISES[noise](draw) for _ in range(count)] for _ in range(300))
        return [
            benchmark(f"b{k}", scaled(own, factor if k < slowed else 1))
            for k, own in enumerate(times)
        ]

    found = verdicts(measure(), measure(slowed=10), status=1)
    called = {name for name, verdict in found.items() if verdict in ("regressed", "improved")}
    assert called == {f"b{k}" for k in range(10)}


def test_repetitions_that_agree_by_luck_take_the_noise_of_the_others():
    base, new = [benchmark("a", [10, 10.01, 10])], [benchmark("a", [12, 12.01, 12])]
    others = [benchmark(name, [8, 10, 12]) for name in "bc"]
    assert verdicts(base, new, status=1)["a"] == "regressed"
    assert verdicts(base + others, new + others, status=0)["a"] == NOISY


def test_an_entry_that_now_fails_is_a_regression():
    entry = benchmark("a", STEADY)
    failures = [failed("a", "it broke")]
    assert verdicts([entry], [], status=1, failures=failures) == {"a": "failed"}
    broken = write_results("broken.json", [], failures=failures)
    assert "1 still failing" in bench("compare", broken, broken).stdout
    assert "1 fixed" in bench("compare", broken, "base.json").stdout


def test_what_cannot_be_judged_is_said():
    once = compare([benchmark("a", [1])], [benchmark("a", [2], machine="another")], status=0)
    assert "one repetition" in once.stderr
    assert "the machines differ: a machine and another" in once.stderr
    entry = benchmark("a", STEADY)
    assert "nothing to compare" in compare([entry], [benchmark("b", STEADY)], status=1).stderr
    assert "NEW has 'a' twice" in compare([entry], [entry, entry], status=1).stderr
    assert "is negative" in compare([entry], [benchmark("a", [-1])], status=1).stderr
    assert "too large" in compare([entry], [benchmark("a", [1e200])], status=1).stderr
    bare = [benchmark(name, STEADY) for name in "bc"]
    for other in bare:
        del other["metrics"]["host_memory"]
    found = verdicts(
        [entry, benchmark("b", STEADY), bare[1]], [entry, *bare], "--metric", "memory", status=0
    )
    assert found == {"a": "same", "b": "missing", "c": "not measured"}


def test_markdown_keeps_names_as_text():
    base = [benchmark(MARKUP, STEADY), benchmark("calm", STEADY)]
    new = [benchmark(MARKUP, scaled(STEADY, 2)), base[1]]
    called, folded = compare(base, new, "--markdown", status=1).stdout.split("<details>")
    assert (
        r"| `` </script><img src=x onerror=alert(1)> `a` \| @b `` | 10.0 ms | 20.0 ms |" in called
    )
    assert "| `calm` | 10.0 ms | 10.0 ms | +0.0% |" in folded
