"""Times bcofast and a peer in alternation, and prints one table of the ratios."""

import statistics
import time
from collections import defaultdict

import pytest

TURNS = 7
ROWS = []
NOTES = []
FAMILIES = defaultdict(list)


@pytest.fixture
def race(benchmark):
    """race(job, ours, peer_name, peer, per) adds a row to the table.

    Each function does `per` units of the same work; `peer_per` overrides that for a slow peer.
    The best turn of each counts. Rows of one `family`, a name and a target, are averaged.
    """

    def run(
        job, ours, peer_name, peer, per, *, peer_per=None, target=None, family=None, turns=TURNS
    ):
        peer_times = []

        def time_peer():
            start = time.perf_counter()
            peer()
            peer_times.append((time.perf_counter() - start) / (peer_per or per))

        benchmark.pedantic(ours, setup=time_peer, rounds=turns, warmup_rounds=1)
        our_time, peer_time = benchmark.stats.stats.min / per, min(peer_times)
        benchmark.extra_info.update(peer=peer_name, speedup=peer_time / our_time)
        ROWS.append((job, our_time, peer_name, peer_time, target))
        if family:
            FAMILIES[family].append(peer_time / our_time)
        return our_time, peer_time

    return run


@pytest.fixture
def note():
    """Adds a line under the table."""
    return NOTES.append


def duration(seconds):
    unit, size = next(
        pair for pair in [("s", 1), ("ms", 1e-3), ("µs", 1e-6), ("ns", 1e-9)] if seconds >= pair[1]
    )
    return f"{seconds / size:.3g} {unit}"


def pytest_terminal_summary(terminalreporter):
    write = terminalreporter.write_line
    write(f"\n{'job':52}{'bcofast':>10}  {'peer':18}{'':>10}{'speed-up':>10}{'target':>8}")
    for job, ours, name, peer, target in ROWS:
        goal = "" if target is None else f"{target:.2g}x" + " MISSED" * (peer / ours < target)
        times = f"{duration(ours):>10}  {name:18}{duration(peer):>10}"
        write(f"{job:52}{times}{peer / ours:9.2f}x    {goal}")
    for (name, target), ratios in FAMILIES.items():
        mean = statistics.geometric_mean(ratios)
        write(f"{name}: geometric mean {mean:.2f}x (target {target}x), worst {min(ratios):.2f}x")
    for line in NOTES:
        write(line)
