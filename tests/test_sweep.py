"""Sweeps: one result however they run, statistics against SciPy's, failures and resumption."""

import csv
import multiprocessing
import os
import signal
import threading
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from functools import partial

import numpy as np
import pandas as pd
import pytest
import shapes
from scipy import stats

import bcofast as bco
from bcofast import experiments as ex

DISC = bco.Ball([0, 0], 1)


def small(**options):
    problems = {
        "bowl": [ex.Quadratic(shapes.build(name), noise=0.1) for name in ("ball", "birkhoff")],
        "hard": lambda horizon: ex.LowerBound(3, horizon),
    }
    return ex.sweep([bco.BGD, bco.Optimizer, bco.BarrierBGD], problems, [100, 400], 3, **options)


def assert_same(first, second):
    assert first.table == second.table
    np.testing.assert_array_equal(np.vstack(first.curves), np.vstack(second.curves))


class Counting(ThreadPoolExecutor):
    """Counts its runs, and is interrupted after `limit` of them have finished."""

    def __init__(self, limit=None):
        super().__init__(1)
        self.limit, self.count = limit, 0

    def submit(self, function, *arguments):
        def counted():
            if self.count == self.limit:
                raise KeyboardInterrupt
            self.count += 1
            return function(*arguments)

        return super().submit(counted)


def test_a_cell_is_one_plain_run():
    problem = ex.Absolute(DISC, noise=0.2)
    (row,) = ex.sweep(partial(bco.BGD, lipschitz=None), problem, 500, [7]).table
    learner = bco.BGD(DISC, horizon=500, loss_bound=problem.loss_bound, rng=7)
    regret = bco.run(learner, problem.reseeded(7), 500).regret
    assert row == {
        "learner": "BGD(lipschitz=None)", "problem": "Absolute", "dim": 2, "aspect": 1,
        "rounds": 500, "seed": 7, "regret": regret, "bound": learner.regret_bound, "error": "",
    }  # fmt: skip


def test_threads_and_processes_give_one_result():
    with ProcessPoolExecutor(2, multiprocessing.get_context("spawn")) as pool, Counting() as one:
        usual = small()
        assert_same(usual, small(executor=pool))
        assert_same(usual, small(executor=one))
    assert len(usual.table) == one.count == 3 * 3 * 2 * 3


def dies_once(marker, domain, horizon, loss_bound, rng):
    if rng == 2 and marker is not None and not marker.exists():
        marker.touch()
        os.kill(os.getpid(), signal.SIGKILL)
    return bco.BGD(domain, horizon=horizon, loss_bound=loss_bound, rng=rng)


def fragile(marker, **options):
    learners = {"BGD": partial(dies_once, marker)}
    return ex.sweep(learners, ex.Quadratic(DISC, noise=0.1), [100, 1000], 8, **options)


@pytest.mark.filterwarnings("ignore")
def test_dask_gives_the_same_result_though_a_worker_is_killed(tmp_path):
    distributed = pytest.importorskip("distributed")
    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "threads_per_worker": 1}
    with distributed.LocalCluster(2, **options) as cluster, distributed.Client(cluster) as client:
        assert_same(fragile(tmp_path / "killed", executor=client), fragile(None))
        assert_same(small(executor=client.get_executor()), small())
    assert (tmp_path / "killed").exists()


def test_a_broken_pool_loses_nothing_that_finished(tmp_path):
    marker, path = tmp_path / "killed", tmp_path / "runs"
    pool = ProcessPoolExecutor(1, multiprocessing.get_context("spawn"))
    with pool, pytest.warns(RuntimeWarning, match="13 of 16 runs failed.*BrokenProcessPool"):
        fragile(marker, executor=pool, checkpoint=path)
    with Counting() as rest:
        assert_same(fragile(marker, executor=rest, checkpoint=path), fragile(None))
    assert rest.count == 2 + 13  # a witness for each horizon, and what had not finished


def test_a_custom_loss_gets_the_seed_and_may_not_hide_failures():
    def loss(t, x, rng):
        return x[0] + rng.normal()

    noisy = ex.CustomProblem(DISC, loss, best=[-1, 0], loss_bound=9)
    first, second = (ex.sweep(bco.Optimizer, noisy, 30, 3) for _ in range(2))
    assert_same(first, second)
    assert len(set(first.table.column("regret"))) == 3
    for spoilt, cause in [
        (lambda t, x: t == 7, "1 of its"),
        (lambda t, x: x[0] == -1, "comparator"),
    ]:
        problem = ex.CustomProblem(
            DISC, lambda t, x, f=spoilt: np.nan if f(t, x) else 1, best=[-1, 0], loss_bound=9
        )
        with pytest.warns(RuntimeWarning, match=cause):
            assert ex.sweep(bco.BGD, problem, 30, 1).failures
    with pytest.raises(ValueError, match="outside the set"):
        ex.CustomProblem(DISC, loss, best=[2, 0]).best(9)


def test_one_failed_run_is_reported_and_loses_no_others():
    def flaky(domain, rng):
        return bco.Optimizer(domain, rng=1 // rng)

    with pytest.warns(RuntimeWarning, match="2 of 6 runs failed.*flaky on Linear.*ZeroDivision"):
        result = ex.sweep(flaky, ex.Linear(DISC), [10, 20], 3)
    assert result.failures.column("seed") == [0, 0]
    assert [(row["seeds"], row["failed"]) for row in result.summary()] == [(2, 1)] * 2
    assert np.isfinite(result.slopes()[0]["slope"])


def test_an_interrupted_sweep_resumes(tmp_path):
    path = tmp_path / "runs.jsonl"
    with Counting(20) as first, pytest.raises(KeyboardInterrupt):
        small(executor=first, checkpoint=path)
    path.write_bytes(path.read_bytes()[:-9])
    with Counting() as second, Counting() as third:
        assert_same(small(executor=second, checkpoint=path), small())
        assert_same(small(executor=third, checkpoint=path), small())
    assert (second.count, third.count) == (54 - 19, 0)


def test_a_checkpoint_never_answers_for_another_run(tmp_path):
    def custom(goal):
        def loss(t, x):
            return abs(x[0] - goal * (t > 45))

        return ex.CustomProblem(DISC, loss, best=[0, 0], loss_bound=3)

    runs = [(bco.BGD, ex.Linear(DISC, **how)) for how in ({}, {"noise": 1}, {"rng": 1})]
    runs += [(partial(bco.BGD, eta=0.1), ex.Linear(DISC)), (bco.BGD, ex.Linear(DISC.scaled(0.5)))]
    for kind, problem in [*runs, (bco.BGD, custom(0.1)), (bco.BGD, custom(0.2))]:
        arguments = {"same": kind}, {"name": problem}, 50, 2
        assert_same(ex.sweep(*arguments, checkpoint=tmp_path / "runs"), ex.sweep(*arguments))
    (tmp_path / "notes").write_text("precious")
    with pytest.raises(ValueError, match="not a sweep's checkpoint"):
        ex.sweep(bco.BGD, ex.Linear(DISC), 9, checkpoint=tmp_path / "notes")
    assert (tmp_path / "notes").read_text() == "precious"


@pytest.mark.usefixtures("interruptible")
def test_ctrl_c_stops_runs_that_would_never_end():
    before = threading.active_count()
    timer = threading.Timer(0.2, os.kill, [os.getpid(), signal.SIGINT])
    timer.start()
    with pytest.raises(KeyboardInterrupt):
        ex.sweep(bco.BGD, ex.Linear(DISC), 10**15, 50)
    timer.join()
    assert threading.active_count() <= before + 1  # tqdm has a monitor


def test_statistics_are_scipys(tmp_path):
    result = ex.sweep({"=BGD": bco.BGD}, ex.Linear(DISC, noise=1), [300, 3000, 30_000], 6)
    regrets = pd.DataFrame(result.table).pivot(index="seed", columns="rounds", values="regret")
    for row in result.summary():
        sample = regrets[row["rounds"]]
        interval = stats.t.interval(0.95, 5, sample.mean(), stats.sem(sample))
        assert (row["low"], row["high"]) == pytest.approx(interval)

    def slope(table):
        return stats.linregress(np.log(table.columns), np.log(table.mean())).slope

    (fit,), left_out = result.slopes(), [slope(regrets.drop(seed)) for seed in range(6)]
    assert fit["slope"] == pytest.approx(slope(regrets))
    assert fit["high"] - fit["slope"] == pytest.approx(
        stats.t.ppf(0.975, 5) * 5**0.5 * np.std(left_out)
    )
    result.to_csv(tmp_path / "runs.csv")
    with open(tmp_path / "runs.csv", newline="") as file:
        rows = list(csv.DictReader(file))
    assert [float(row["regret"]) for row in rows] == result.table.column("regret")
    assert rows[0]["learner"] == "'=BGD"


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda: ex.sweep(bco.Optimizer(DISC), ex.Linear(DISC), 9), "give a learner's class"),
        (lambda: ex.sweep(bco.BGD, ex.Linear, 9), "expected a problem"),
        (lambda: ex.sweep(bco.BGD, [ex.Linear(DISC), ex.Linear(DISC, noise=1)], 9), "twice"),
        (lambda: ex.sweep(bco.BGD, ex.Linear(DISC), 9, 10**9), "seeds must be"),
        (lambda: ex.sweep([], ex.Linear(DISC), 9), "from 1 to 1,000,000 runs"),
        (lambda: ex.sweep(bco.BGD, ex.Linear(DISC), 9, executor=4), "must be an Executor"),
        (lambda: ex.sweep(bco.BGD, ex.Linear(DISC), 9).slopes(), "several values of rounds"),
    ],
)
def test_mistakes_are_explained(call, cause):
    with pytest.raises((TypeError, ValueError), match=cause):
        call()
