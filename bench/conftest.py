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
    `floor` is the time to draw a unit's random numbers and touch its data once.
    """

    def run(
        job,
        ours,
        peer_name,
        peer,
        per,
        *,
        peer_per=None,
        target=None,
        family=None,
        floor=None,
        turns=TURNS,
    ):
        peer_times = []

        def time_peer():
            start = time.perf_counter()
            peer()
            peer_times.append((time.perf_counter() - start) / (peer_per or per))

        benchmark.pedantic(ours, setup=time_peer, rounds=turns, warmup_rounds=1)
        our_time, peer_time = benchmark.stats.stats.min / per, min(peer_times)
        benchmark.extra_info.update(peer=peer_name, speedup=peer_time / our_time)
        ROWS.append((job, our_time, peer_name, peer_time, target, floor))
        if family:
            FAMILIES[family].append(peer_time / our_time)
        return our_time, peer_time

    return run


@pytest.fixture
def note():
    """Adds a line under the table."""
    return NOTES.append


def duration(seconds):
    units = [("s", 1), ("ms", 1e-3), ("µs", 1e-6)]
    unit, size = next((pair for pair in units if seconds >= pair[1]), ("ns", 1e-9))
    return f"{seconds / size:.3g} {unit}"


def pytest_terminal_summary(terminalreporter):
    write, line = terminalreporter.write_line, "{:62}{:>10}{:>10}  {:24}{:>10}{:>10}  {}".format
    write("\n" + line("job", "bcofast", "floor", "peer", "", "speed-up", "target"))
    for job, ours, name, peer, target, floor in ROWS:
        goal = "" if target is None else f"{target:.2g}x" + " MISSED" * (peer / ours < target)
        least = "" if floor is None else duration(floor)
        write(line(job, duration(ours), least, name, duration(peer), f"{peer / ours:.2f}x", goal))
    for (name, target), ratios in FAMILIES.items():
        mean = statistics.geometric_mean(ratios)
        write(f"{name}: geometric mean {mean:.2f}x (target {target}x), worst {min(ratios):.2f}x")
    for text in NOTES:
        write(text)
