"""Runs learners × problems × horizons × seeds."""

import itertools
import math
import os
import threading
import warnings
from collections.abc import Callable, Generator, Iterable, Iterator, Mapping
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from contextlib import ExitStack, closing
from queue import SimpleQueue
from typing import Any, NamedTuple

import numpy as np

from bcofast.core.checks import count
from bcofast.experiments._checkpoint import Checkpoint, digest
from bcofast.experiments.problem import Problem
from bcofast.experiments.results import Sweep
from bcofast.experiments.table import Table
from bcofast.learners import Learner
from bcofast.running import run
from bcofast.storage.files import FilePath

MAX_RUNS = 1_000_000
CURVE_POINTS = 64
#: Runs handed to the executor ahead of their results. More would only hold memory.
IN_FLIGHT = 2_000

Recipe = Callable[..., Learner]
Outcome = dict[str, Any]


class Cell(NamedTuple):
    recipe: Recipe
    problem: Problem
    rounds: int
    seed: int


def sweep(
    learners: Recipe | Iterable[Recipe] | Mapping[str, Recipe],
    problems: Problem | Iterable[Problem] | Mapping[str, Any],
    rounds: int | Iterable[int],
    seeds: int | Iterable[int] = 10,
    *,
    executor: Executor | None = None,
    checkpoint: FilePath | None = None,
    progress: bool | None = None,
) -> Sweep:
    """Run every learner on every problem, for each horizon and seed.

    One run is ``p = problem.reseeded(seed)``, then ``run(p.learner(kind, T, rng=seed), p, T)``. So
    the result is the same whatever the executor. A run that fails gets a row with its error, and a
    warning, and loses no others.

    Parameters
    ----------
    learners : class, or a list or dict of them
        Each is given the problem's constants. Use `functools.partial` to set options, and a dict to
        give names. A learner with limits or seeds needs a `CustomProblem` whose loss serves them,
        as in `run`. Its regret counts the loss alone, whether or not the limits were kept.
    problems : Problem, or a list or dict of them
        A dict's value may also be a list of problems that differ in size, or a function from the
        horizon to a problem.
    rounds : int or list of int
        Each horizon is a run of its own, as the theorems' schedules depend on it.
    seeds : int or list of int
        A number n stands for 0 to n - 1.
    executor : concurrent.futures.Executor or distributed.Client, optional
        By default a thread for each core, which suits compiled losses. It is left open.
    checkpoint : path, optional
        Finished runs are added to this file, and those in it are not run again.
    progress : bool, optional
        Whether a sweep longer than a second shows a bar. By default it does on a terminal.
    """
    from tqdm import tqdm

    rows, cells = _plan(learners, problems, rounds, seeds)
    with ExitStack() as cleanup:
        hidden = None if progress is None else not progress
        bar = tqdm(total=len(cells), unit=" runs", delay=1, leave=False, disable=hidden)
        cleanup.callback(bar.close)
        outcomes: dict[int, Outcome] = {}

        def finish(due: Iterable[int]) -> Generator[int]:
            # The longest go first, so that no core is left with one at the end.
            order = sorted(due, key=lambda i: -cells[i].rounds * cells[i].problem.domain.dim)
            with closing(_execute({index: cells[index] for index in order}, executor)) as finished:
                for index, outcomes[index] in finished:
                    bar.update()
                    yield index

        if checkpoint is None:
            list(finish(range(len(cells))))
        else:
            saved = Checkpoint(cleanup.enter_context(open(checkpoint, "a+b")))
            keys, witnesses = _keys(cells)
            list(finish(set(witnesses.values())))
            for index, witness in witnesses.items():
                keys[index] += " " + digest(list(outcomes[witness].values()))[0]
            found = {i: saved.found[key] for i, key in enumerate(keys) if key in saved.found}
            bar.update(len(found))
            outcomes |= found
            missing = [index for index in range(len(cells)) if index not in outcomes]
            for index in cleanup.enter_context(closing(finish(missing))):
                if "error" not in outcomes[index]:
                    saved.add(keys[index], outcomes[index])

    blank = {"regret": math.nan, "bound": math.nan, "error": "", "curve": []}
    table = Table(row | blank | outcomes[index] for index, row in enumerate(rows))
    result = Sweep(table, [np.reshape(row.pop("curve"), (-1, 2)) for row in table])
    if failures := result.failures:
        first = "{learner} on {problem}, {rounds:,} rounds, seed {seed}: {error}".format(
            **failures[0]
        )
        message = f"{len(failures)} of {len(table)} runs failed; see `failures`. The first: {first}"
        warnings.warn(message, RuntimeWarning, stacklevel=2)
    return result


def play(cell: Cell, stop: threading.Event | None = None) -> Outcome:
    problem = cell.problem.reseeded(cell.seed)
    learner = problem.learner(cell.recipe, cell.rounds, rng=cell.seed)
    result = run(learner, problem, cell.rounds, trace=CURVE_POINTS, progress=False, stop=stop)
    if result.failed:
        raise ValueError(f"{result.failed:,} of its losses were NaN, so its regret is unknown")
    if result.regret is None or math.isnan(result.regret):
        raise ValueError("the comparator's loss is NaN or infinite")
    curve = np.column_stack([result.trace.t + 1, np.asarray(result.trace.regret)])
    return {"regret": result.regret, "bound": result.regret_bound, "curve": curve.ravel().tolist()}


def _execute(cells: Mapping[int, Cell], executor: Any) -> Any:
    """Yields (index, outcome) as runs finish. Closing it cancels the rest."""
    done: SimpleQueue[Future[Outcome]] = SimpleQueue()
    waiting: dict[Future[Outcome], int] = {}
    extra = []
    with ExitStack() as cleanup:
        if executor is None:
            executor, extra = (
                cleanup.enter_context(ThreadPoolExecutor(_cores())),
                [threading.Event()],
            )
            cleanup.callback(extra[0].set)
        elif hasattr(executor, "get_executor"):  # a Dask client, which need not hash the arguments
            executor = executor.get_executor(pure=False)
        elif not hasattr(executor, "submit"):
            raise TypeError(f"executor must be an Executor, not {type(executor).__name__}")
        cleanup.callback(lambda: [future.cancel() for future in waiting])
        unsent = iter(cells.items())
        while True:
            for index, cell in itertools.islice(unsent, IN_FLIGHT - len(waiting)):
                try:
                    future = executor.submit(play, cell, *extra)
                except Exception as error:  # the pool is broken, or the cell cannot be pickled
                    future = Future()
                    future.set_exception(error)
                waiting[future] = index
                future.add_done_callback(done.put)
            if not waiting:
                return
            future = done.get()
            try:
                outcome = future.result()
            except Exception as error:
                outcome = {"error": f"{type(error).__name__}: {error}"}
            yield waiting.pop(future), outcome


def _cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def _keys(cells: list[Cell]) -> tuple[list[str], dict[int, int]]:
    """Each cell's key; and for those with the user's own code, the cell that is its witness.

    A witness is always run. If its outcome has changed, then so has the code or its data.
    """
    shared = {id(part): part for cell in cells for part in cell[:2]}
    digests = {key: digest(part) for key, part in shared.items()}
    keys, witnesses = [], {}
    firsts: dict[tuple[int, int, int], int] = {}
    for index, (recipe, problem, rounds, seed) in enumerate(cells):
        (first, is_whole), (second, is_too) = digests[id(recipe)], digests[id(problem)]
        keys.append(f"{first} {second} {rounds} {seed}")
        if not (is_whole and is_too):
            witnesses[index] = firsts.setdefault((id(recipe), id(problem), rounds), index)
    return keys, witnesses


def _plan(learners: Any, problems: Any, rounds: Any, seeds: Any) -> tuple[Table, list[Cell]]:
    horizons = _numbers(rounds if isinstance(rounds, Iterable) else [rounds], "rounds", 1)
    many = seeds if isinstance(seeds, Iterable) else range(count(seeds, "seeds", most=MAX_RUNS))
    seeds, recipes = _numbers(many, "seeds", 0), list(_named(learners, _learner_name))
    instances = list(_instances(problems, horizons))
    if not 0 < len(recipes) * len(instances) * len(seeds) <= MAX_RUNS:
        raise ValueError(f"a sweep must have from 1 to {MAX_RUNS:,} runs")
    rows, cells = Table(), []
    for (learner, recipe), (name, problem, horizon), seed in itertools.product(
        recipes, instances, seeds
    ):
        if not callable(recipe):
            raise TypeError(f"give a learner's class, such as BGD, and not {recipe!r}")
        domain = problem.domain
        aspect = float(f"{domain.outer_radius / (domain.inner_radius or 1):.6g}") or 1.0
        sizes = {"dim": domain.affine_dim, "aspect": aspect, "rounds": horizon, "seed": seed}
        rows.append({"learner": learner, "problem": name} | sizes)
        cells.append(Cell(recipe, problem, horizon, seed))
    for key, same in rows.groups(*rows[0]).items():
        if len(same) > 1:
            twice = "learners" if len(dict(recipes)) < len(recipes) else "problems"
            raise ValueError(
                f"{key[0]} on {key[1]} is in the sweep twice; name the {twice} with a dict"
            )
    return rows, cells


def _instances(problems: Any, horizons: list[int]) -> Iterator[tuple[str, Problem, int]]:
    for name, family in _named(problems, lambda problem: type(problem).__name__):
        for each, horizon in itertools.product(family if _is_list(family) else [family], horizons):
            is_function = isinstance(problems, Mapping) and not isinstance(each, Problem | type)
            problem = each(horizon) if is_function and callable(each) else each
            if not isinstance(problem, Problem):
                raise TypeError(
                    f"expected a problem, such as Quadratic(domain), not {problem!r}; "
                    "put your own loss in a CustomProblem"
                )
            problem.best(horizon)  # once, and not in every run
            yield name, problem, horizon


def _named(things: Any, name: Callable[[Any], str]) -> Iterator[tuple[str, Any]]:
    if isinstance(things, Mapping):
        return ((str(key), value) for key, value in things.items())
    return ((name(each), each) for each in (things if _is_list(things) else [things]))


def _is_list(things: Any) -> bool:
    return isinstance(things, Iterable) and not isinstance(things, str)


def _learner_name(recipe: Any) -> str:
    name = getattr(getattr(recipe, "func", recipe), "__name__", "learner")
    options = ", ".join(f"{key}={value}" for key, value in getattr(recipe, "keywords", {}).items())
    return f"{name}({options})" if options else name


def _numbers(values: Iterable[Any], name: str, least: int) -> list[int]:
    found = [count(value, name, least=least) for value in itertools.islice(values, MAX_RUNS + 1)]
    return list(dict.fromkeys(found))
