"""Shares a service's cores among its tiers while it runs, and while its load shifts.

    pip install simpy matplotlib
    python examples/service.py --plot service.png

A request passes through three tiers. Each serves its queue in order, at a speed in proportion to
its cores. Queues carry over from round to round, so a bad trial is paid for in full.
"""

import argparse
import itertools
import random
from statistics import fmean

import matplotlib.pyplot as plt
import simpy

import bcofast as bco

TIERS = ["web", "app", "db"]
CORES, FEWEST = 48, 4
RATE = 20  # requests a second
ROUND = 30  # seconds
PATIENCE = 5  # seconds, after which a request gives up waiting
# Mean core-seconds that a request needs of each tier, before and after the shift.
LOADS = [{"web": 0.4, "app": 0.7, "db": 0.4}, {"web": 0.3, "app": 0.6, "db": 0.6}]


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
            yield self.env.timeout(rng.expovariate(RATE))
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


def ideal(load):
    """The best allocation for a known load, by the formula for M/M/1 queues in series."""

    def latency(cores):
        return sum(load[t] / max(cores[t] - RATE * load[t], 1e-9) for t in TIERS)

    splits = itertools.product(range(FEWEST, CORES), repeat=len(TIERS))
    return min((dict(zip(TIERS, s, strict=True)) for s in splits if sum(s) == CORES), key=latency)


def tuned(loads, start, seed):
    """Each round's latency and allocation. The tuner is told the latency, and nothing else."""
    tuner = bco.Tuner(
        {tier: bco.Integer(FEWEST, CORES, start=start[tier]) for tier in TIERS},
        constraints=[f"web + app + db == {CORES}"],
        rng=seed,
    )
    service, latencies, allocations = Service(seed), [], []
    for load in loads:
        trial = tuner.ask()
        latency = service.play(trial.params, load)
        tuner.tell(trial, latency)
        latencies.append(latency)
        allocations.append(trial.params)
    return latencies, allocations


def compare(rounds, seed):
    """Latencies under three policies, and the tuner's allocations. The load shifts a third in."""
    phases = [int(t >= rounds // 3) for t in range(rounds)]
    loads, best = [LOADS[phase] for phase in phases], [ideal(load) for load in LOADS]
    alone, informed = Service(seed), Service(seed)
    latencies, allocations = tuned(loads, best[0], seed)
    return allocations, {
        "left alone": [alone.play(best[0], load) for load in loads],
        "told the load": [informed.play(best[phase], LOADS[phase]) for phase in phases],
        "tuned": latencies,
    }


def plot(allocations, policies, path):
    figure, (top, bottom) = plt.subplots(2, sharex=True, figsize=(8, 5.5), layout="constrained")
    for (name, latencies), colour in zip(policies.items(), ["C3", "0.7", "C0"], strict=True):
        top.plot(latencies, color=colour, lw=0.9, label=f"{name}: mean {fmean(latencies):.3f} s")
    for tier, colour in zip(TIERS, ["C1", "C2", "C4"], strict=True):
        bottom.plot([cores[tier] for cores in allocations], color=colour, lw=0.9, label=tier)
    top.set(ylabel="mean latency (s)", title="The load shifts at the dotted line")
    bottom.set(xlabel=f"round ({ROUND} s each)", ylabel="cores given by the tuner")
    for axes in (top, bottom):
        axes.axvline(len(allocations) // 3, color="black", ls=":")
        axes.margins(y=0.2)
        axes.legend(ncols=3, loc="upper right", fontsize="small", framealpha=1)
    top.set_ylim(bottom=0)
    figure.savefig(path, dpi=110)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--rounds", type=int, default=300)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--plot", default="service.png")
    options = parser.parse_args()
    allocations, policies = compare(options.rounds, options.seed)
    shift = options.rounds // 3
    print(f"{'mean latency (s)':18}{'before':>8}{'after':>8}{'overall':>8}")
    for name, latencies in policies.items():
        parts = latencies[:shift], latencies[shift:], latencies
        print(f"{name:18}" + "".join(f"{fmean(part):8.3f}" for part in parts))
    plot(allocations, policies, options.plot)
