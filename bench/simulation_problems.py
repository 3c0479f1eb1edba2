"""Three stochastic simulators, whose variables range from 0 to infinity.

Each source of randomness has a stream of its own, indexed by the customer, day or part that it
belongs to. So two runs with one seed meet the same events, whatever their variables are.
"""

import functools
import hashlib
import os
from pathlib import Path

import numba
import numpy as np
import scipy.optimize

# Optima and machine code are kept outside the checkout, for as long as this file is unchanged.
CACHE = (
    Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    / "bcofast-bench"
    / hashlib.sha256(Path(__file__).read_bytes()).hexdigest()[:16]
)
numba.config.CACHE_DIR = str(CACHE)
compiled = numba.njit(cache=True, error_model="numpy")

HELD_OUT = 8_000  # The held-out seeds are -1, -2, and so on. Solvers get seeds from 0 up.


@compiled
def split_mix(key, index):
    """The output of SplitMix64 at `index`, from the state `key`."""
    z = np.uint64(key) + np.uint64(index + 1) * np.uint64(0x9E3779B97F4A7C15)
    z = (z ^ (z >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    z = (z ^ (z >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return z ^ (z >> np.uint64(31))


@compiled
def stream(seed, source, unit):
    """The key of one source of randomness, for one station, product or component."""
    return split_mix(split_mix(split_mix(seed, 0), source), unit)


@compiled
def uniform(key, index):
    return (np.int64(split_mix(key, index) >> np.uint64(12)) + 0.5) * 2.0**-52


@compiled
def exponential(key, index):
    return -np.log(uniform(key, index))


@compiled
def lognormal(key, index, sigma):
    """A lognormal factor with mean 1."""
    radius = np.sqrt(2 * exponential(key, 2 * index))
    return np.exp(sigma * radius * np.cos(2 * np.pi * uniform(key, 2 * index + 1)) - sigma**2 / 2)


LEVEL, ARRIVAL, ROUTE, WORK, DEMAND, LEAD_TIME, PHASE, LIFE, REPAIR = range(9)
OPEN_HOURS, CUSTOMERS_AN_HOUR, BASE_RATE, DAY_SIGMA = 8.0, 4.0, 0.5, 0.4
WARM_UP_DAYS, DAYS, SEASON_SIGMA, TRUCK_COST = 10, 30, 0.7, 20.0
HORIZON, SETUP_HOURS, WEAR_SIGMA, REPAIR_SIGMA = 2_000.0, 1.0, 0.3, 1.0


@compiled
def staffing_cost(x, parameters, seed):
    """A day's wages and customer-hours, in a network of queues with hired capacities `x`.

    Arrivals are Poisson, at a rate that varies from day to day. A customer needs each station
    with some probability, and visits those in order. Each serves first come, first served.
    With no one hired, a station still serves `BASE_RATE` customers an hour.
    """
    visits, works, wages = parameters[0], parameters[1], parameters[2]
    rate = CUSTOMERS_AN_HOUR * lognormal(stream(seed, LEVEL, 0), 0, DAY_SIGMA)
    key, arrivals = stream(seed, ARRIVAL, 0), [0.0][:0]
    now = exponential(key, 0) / rate
    while now < OPEN_HOURS:
        arrivals.append(now)
        now += exponential(key, len(arrivals)) / rate
    ready, order = np.array(arrivals), np.arange(len(arrivals))
    cost = -ready.sum()
    for station in range(len(x)):
        route, work = stream(seed, ROUTE, station), stream(seed, WORK, station)
        free, speed = 0.0, BASE_RATE + x[station] / works[station]
        for place in range(len(order)):
            who = order[place]
            if uniform(route, who) < visits[station]:
                free = ready[who] = max(free, ready[who]) + exponential(work, who) / speed
        # Those who skipped the station have overtaken others.
        for place in range(1, len(order)):
            who = order[place]
            while place and ready[order[place - 1]] > ready[who]:
                order[place] = order[place - 1]
                place -= 1
            order[place] = who
        cost += wages[station] * x[station]
    return cost + ready.sum()


def draw_staffing(rng):
    """Five stations. The rule of thumb is square-root staffing."""
    visits, works = np.r_[1, rng.uniform(0.4, 0.9, 4)], 10 ** rng.uniform(-1, 1, 5)
    wages, rates = rng.uniform(0.3, 1.2, 5) / works, CUSTOMERS_AN_HOUR * visits
    rule = works * (rates + np.sqrt(OPEN_HOURS * rates / (wages * works)))
    return np.array([visits, works, wages]), rule


@compiled
def inventory_cost(x, parameters, seed):
    """The daily cost of (s, S) policies. For each product `x` holds s, then S - s.

    Stock is reviewed daily, lead times are random, and unmet demand is lost. Products that are
    ordered on one day share a truck. The level of demand varies from season to season.
    """
    demands, leads, holding = parameters[0], parameters[1], parameters[2]
    shortage, ordering = parameters[3], parameters[4]
    season, end = lognormal(stream(seed, LEVEL, 0), 0, SEASON_SIGMA), WARM_UP_DAYS + DAYS
    due, trucks, cost = np.empty(end + 1), np.zeros(end), 0.0
    for item in range(len(demands)):
        demand, lead = stream(seed, DEMAND, item), stream(seed, LEAD_TIME, item)
        low, quantity = x[2 * item], x[2 * item + 1]
        stock = position = low + quantity * uniform(stream(seed, PHASE, item), 0)
        due[:] = 0
        for day in range(end):
            stock += due[day]
            wanted = season * demands[item] * exponential(demand, day)
            sold = min(stock, wanted)
            stock, position = stock - sold, position - sold
            today = holding[item] * stock + shortage[item] * (wanted - sold)
            if position <= low and position < low + quantity:
                delay = 1 + int(leads[item] * (0.5 + uniform(lead, day)))
                due[min(day + delay, end)] += low + quantity - position
                position, trucks[day] = low + quantity, 1
                today += ordering[item]
            if day >= WARM_UP_DAYS:
                cost += today
    return (cost + TRUCK_COST * trucks[WARM_UP_DAYS:].sum()) / DAYS


def draw_inventory(rng):
    """Three products. The rule of thumb is twice the lead time's demand, and the EOQ."""
    demands, leads = 10 ** rng.uniform(0.5, 2.5, 3), rng.uniform(2, 6, 3)
    holding, ordering = rng.uniform(0.5, 2, 3) / demands, rng.uniform(10, 40, 3)
    shortage = holding * rng.uniform(40, 100, 3)
    quantities = np.sqrt(2 * (ordering + TRUCK_COST) * demands / holding)
    rule = np.c_[2 * leads * demands, quantities].ravel()
    return np.array([demands, leads, holding, shortage, ordering]), rule


@compiled
def maintenance_cost(x, parameters, seed):
    """The cost, in hours of output, of replacing each component at age `x` or when it fails.

    Lifetimes are Weibull, and the load that wears them varies from run to run. The components are
    in series, so none ages while one is replaced. A failure takes a long and random repair.
    """
    scales, shapes, parts, repairs = parameters[0], parameters[1], parameters[2], parameters[3]
    wear = lognormal(stream(seed, LEVEL, 0), 0, WEAR_SIGMA)
    left, fails, used = np.empty(len(x)), np.empty(len(x), np.bool_), np.zeros(len(x), np.int64)

    def install(unit):
        draw = exponential(stream(seed, LIFE, unit), used[unit])
        life = scales[unit] / wear * draw ** (1 / shapes[unit])
        left[unit], fails[unit] = min(life, x[unit]), life < x[unit]
        used[unit] += 1

    for unit in range(len(x)):
        install(unit)
        left[unit] *= uniform(stream(seed, PHASE, unit), 0)
    now = cost = 0.0
    while True:
        unit = left.argmin()
        uptime = left[unit]
        if now + uptime >= HORIZON:
            return cost
        left -= uptime
        # Every stop takes time, so a run ends even if an interval is 0.
        stop = SETUP_HOURS
        if fails[unit]:
            stop += repairs[unit] * lognormal(stream(seed, REPAIR, unit), used[unit], REPAIR_SIGMA)
        now, cost = now + uptime + stop, cost + stop + parts[unit]
        install(unit)


def draw_maintenance(rng):
    """Four components. The rule of thumb is the best age if failures are rare."""
    scales, shapes = 10 ** rng.uniform(2.8, 3.5, 4), rng.uniform(2, 4, 4)
    parts, ratios = rng.uniform(1, 4, 4), rng.uniform(5, 20, 4)
    rule = scales * (ratios * (shapes - 1)) ** (-1 / shapes)
    return np.array([scales, shapes, parts, ratios * (parts + SETUP_HOURS)]), rule


SIMULATORS = {
    "staffing": (staffing_cost, draw_staffing),
    "inventory": (inventory_cost, draw_inventory),
    "maintenance": (maintenance_cost, draw_maintenance),
}
NAMES = tuple(SIMULATORS)


@compiled
def held_out_costs(kind, x, parameters, count):
    """`kind` is a place in `NAMES`, since Numba cannot cache a function that takes a function."""
    costs = np.empty(count)
    for i in range(count):
        if kind == 0:
            costs[i] = staffing_cost(x, parameters, -1 - i)
        elif kind == 1:
            costs[i] = inventory_cost(x, parameters, -1 - i)
        else:
            costs[i] = maintenance_cost(x, parameters, -1 - i)
    return costs


class Instance:
    """A simulator with parameters drawn from `seed`, its `optimum`, and a `start`.

    The start is off by a factor of 2 to 10 in each variable, too high in half of them.
    """

    def __init__(self, name, seed):
        self.kind, (self.cost, draw) = NAMES.index(name), SIMULATORS[name]
        rng = np.random.default_rng([self.kind, seed])
        self.parameters, rule = draw(rng)
        file = CACHE / f"{name}-{seed}.npy"
        if not file.exists():
            CACHE.mkdir(parents=True, exist_ok=True)
            draft = file.with_suffix(f".{os.getpid()}.npy")
            np.save(draft, self.solve(rule))
            draft.replace(file)
        self.optimum = np.load(file)
        signs = rng.permutation(np.resize(rng.permutation([-1, 1]), len(rule)))
        self.start = self.optimum * (2 * 5 ** rng.random(len(rule))) ** signs

    def simulate(self, x, seed):
        return self.cost(x, self.parameters, seed)

    def costs(self, x, count=HELD_OUT):
        return held_out_costs(self.kind, x, self.parameters, count)

    def solve(self, rule):
        """Minimise the held-out average, over the logarithms of the variables."""
        found = scipy.optimize.minimize(
            lambda logs: self.costs(rule * np.exp(logs)).mean(),
            np.zeros(len(rule)),
            method="COBYQA",
            options={"initial_tr_radius": 0.4, "final_tr_radius": 0.01},
        )
        return rule * np.exp(found.x)

    @functools.cached_property
    def optimum_costs(self):
        return self.costs(self.optimum)

    @functools.cached_property
    def start_costs(self):
        return self.costs(self.start)

    def gap(self, x, count=HELD_OUT):
        """The gap of `x` as a share of the start's, on the first `count` held-out seeds."""
        least = self.optimum_costs[:count].mean()
        return (self.costs(x, count).mean() - least) / (self.start_costs[:count].mean() - least)
