"""Shares a service's cores among its tiers while it runs, under a daily cycle of load.

    pip install simpy matplotlib
    python examples/service.py --plot service.png

A request passes through three tiers. Each serves its queue in order, at a speed in proportion to
its cores. Queues carry over from round to round, so a bad trial is paid for in full.
"""

import argparse
import itertools
import math
import random
from statistics import fmean

import matplotlib.pyplot as plt
import simpy

import bcofast as bco

TIERS = ["web", "app", "db"]
CORES, FEWEST = 48, 4
ROUND = 30  # seconds
DAY = 48  # rounds; the day is short, so that the simulation is quick
PATIENCE = 5  # seconds, after which a request gives up waiting
# Requests a second, and the mean core-seconds that one needs of each tier.
NOON = {"rate": 22, "web": 0.5, "app": 0.7, "db": 0.3}  # people browse
NIGHT = {"rate": 16, "web": 0.25, "app": 0.5, "db": 1.0}  # reports run


class Service:
    def __init__(self, seed):
        self.env = simpy.Environment()
        self.queues = {tier: simpy.Resource(self.env) for tier in TIERS}
        self.env.process(self.arrivals(random.Random(seed)))

    def play(self, cores, load):
        """Runs for a round, and returns the mean latency of the requests that ended in it."""
        self.cores, self.load, self.latencies = cores, load, []
        self.env.run(self.env.now + ROUND)
        return fmean(self.latencies)

    def arrivals(self, rng):
        # All chance is drawn here, so one seed gives every policy the same requests.
        while True:
            yield self.env.timeout(rng.expovariate(self.load["rate"]))
            work = {tier: rng.expovariate(1 / self.load[tier]) for tier in TIERS}
            self.env.process(self.request(work))

    def request(self, work):
        arrived = self.env.now
        for tier in TIERS:
            with self.queues[tier].request() as turn:
                yield turn
                if self.env.now - arrived > PATIENCE:
                    break
                yield self.env.timeout(work[tier] / self.cores[tier])
        self.latencies.append(self.env.now - arrived)


def load_at(t):
    """The load in round t. It is NIGHT at midnight and NOON at noon."""
    daylight = (1 - math.cos(2 * math.pi * t / DAY)) / 2
    return {key: NIGHT[key] + daylight * (NOON[key] - NIGHT[key]) for key in NIGHT}


def expected_latency(cores, load):
    """By the formula for M/M/1 queues in series."""
    return sum(load[t] / max(cores[t] - load["rate"] * load[t], 1e-9) for t in TIERS)


def ideal(loads):
    """The best single allocation for these loads."""
    pairs = itertools.product(range(FEWEST, CORES), repeat=2)
    splits = [{"web": web, "app": app, "db": CORES - web - app} for web, app in pairs]
    allowed = [cores for cores in splits if cores["db"] >= FEWEST]
    return min(allowed, key=lambda cores: sum(expected_latency(cores, load) for load in loads))


def fixed(schedule, rounds, seed):
    """Each round's latency and allocation, from a schedule that repeats."""
    service, allocations = Service(seed), [schedule[t % len(schedule)] for t in range(rounds)]
    return [service.play(cores, load_at(t)) for t, cores in enumerate(allocations)], allocations


def tuned(start, rounds, seed, is_told):
    """The same from a tuner, which learns from the latency, and from the rate if it is told it."""
    tuner = bco.Tuner(
        {tier: bco.Integer(FEWEST, CORES, start=start[tier]) for tier in TIERS},
        constraints=[f"web + app + db == {CORES}"],
        context=["rate"] if is_told else [],
        rng=seed,
    )
    service, latencies, allocations = Service(seed), [], []
    for load in map(load_at, range(rounds)):
        trial = tuner.ask({"rate": load["rate"]} if is_told else None)
        latency = service.play(trial.params, load)
        tuner.tell(trial, latency)
        latencies.append(latency)
        allocations.append(trial.params)
    return latencies, allocations


def compare(rounds, seed):
    """Each policy's latencies and allocations. All but the last start from the best fixed split."""
    day = [load_at(t) for t in range(DAY)]
    start = ideal(day)
    return {
        "left alone": fixed([start], rounds, seed),
        "tuned, not told": tuned(start, rounds, seed, is_told=False),
        "tuned, told the load": tuned(start, rounds, seed, is_told=True),
        "ideal": fixed([ideal([load]) for load in day], rounds, seed),
    }


def plot(policies, path):
    figure, (top, bottom) = plt.subplots(2, sharex=True, figsize=(8, 5.5), layout="constrained")
    colours = ["C3", "C1", "C0", "0.6"]
    for (name, (latencies, allocations)), colour in zip(policies.items(), colours, strict=True):
        top.plot(latencies, color=colour, lw=0.9, label=f"{name}: mean {fmean(latencies):.3f} s")
        bottom.plot([cores["db"] for cores in allocations], color=colour, lw=0.9)
    top.set(ylabel="mean latency (s)", yscale="log")
    bottom.set(xlabel=f"round ({DAY} to a day)", ylabel="cores given to the database")
    figure.legend(ncols=2, loc="outside upper center", fontsize="small")
    figure.savefig(path, dpi=110)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--rounds", type=int, default=8 * DAY)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--plot", default="service.png")
    options = parser.parse_args()
    policies, half = compare(options.rounds, options.seed), options.rounds // 2
    print(f"{'mean latency (s)':22}{'1st half':>10}{'2nd half':>10}{'overall':>10}")
    for name, (latencies, _) in policies.items():
        parts = latencies[:half], latencies[half:], latencies
        print(f"{name:22}" + "".join(f"{fmean(part):10.3f}" for part in parts))
    plot(policies, options.plot)
