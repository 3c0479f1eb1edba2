"""What the base class promises, checked for every learner."""

import contextlib
import copy
import pickle
from concurrent.futures import ThreadPoolExecutor

import learners
import numpy as np
import pytest
import shapes
from hypothesis import given
from hypothesis import strategies as st
from learners import ask, play, tell

import bcofast as bco


@pytest.fixture(params=learners.KINDS, ids=lambda kind: kind.__name__)
def kind(request):
    return request.param


@pytest.fixture
def learner(kind):
    return learners.build_anywhere(kind, "triangle")


def assert_same_future(first, second):
    np.testing.assert_array_equal(play(first, 30), play(second, 30))
    np.testing.assert_array_equal(first.recommend(), second.recommend())


@pytest.mark.parametrize("name", shapes.SETS)
def test_run_plays_what_ask_and_tell_play(kind, name):
    by_hand, in_loop = (learners.build(kind, shapes.build(name)) for _ in range(2))
    asks = in_loop.asks_per_round
    expected = play(by_hand, 150)[asks - 1 :: asks]
    np.testing.assert_array_equal(learners.run(in_loop, 150 // asks).trace.x, expected)
    assert in_loop.rounds == by_hand.rounds == 150
    assert shapes.outside(name, in_loop.recommend()) < 1e-11


@pytest.mark.parametrize("name", shapes.SETS)
@pytest.mark.parametrize("clone", [copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))])
def test_a_copy_continues_bit_for_bit_with_its_open_asks(kind, name, clone):
    learner = learners.build(kind, shapes.build(name))
    play(learner, 77)
    waiting = [(ask(learner), learner.ticket) for _ in range(5)]
    learner.cancel(waiting.pop(1)[1])
    twin = clone(learner)
    for x, ticket in reversed(waiting):
        tell(learner, x, ticket=ticket)
        tell(twin, x, ticket=ticket)
    assert_same_future(learner, twin)


@pytest.mark.parametrize("domain", [bco.Ball([0, 0], 1e3), bco.Box(-1e3, [1e3, 1e3])], ids=repr)
@given(st.lists(st.none() | st.integers(0, 1000), max_size=200))
def test_each_loss_goes_to_its_own_ask(domain, script):
    """In the open, with steps that reach no face, BGD's iterate is the sum of its steps."""
    learner = bco.BGD(domain, horizon=9, loss_bound=9, delta=1, eta=0.01, rng=0)
    waiting, y = [], np.zeros(2)
    for step in script:
        if step is None or not waiting:
            waiting.append((learner.ask() - y, learner.ticket))
        else:
            u, ticket = waiting.pop(step % len(waiting))
            if step % 5:
                learner.tell(step % 7, ticket=ticket if waiting else None)
                y -= 0.01 * (step % 7) * u
            else:
                learner.cancel(ticket)
        assert learner.open_asks == len(waiting)
    np.testing.assert_allclose(learner.recommend(), y, atol=1e-9)


def test_tell_never_guesses(learner):
    with pytest.raises(RuntimeError, match="no ask is open"):
        tell(learner, learner.recommend())
    assert learner.ticket is None
    x, first = ask(learner), learner.ticket
    ask(learner)
    assert learner.ticket == first + 1
    with pytest.raises(RuntimeError, match="2 asks are open"):
        tell(learner, x)
    learner.cancel(first)
    tell(learner, x)
    assert (learner.rounds, learner.open_asks) == (1, 0)


def test_a_failing_projection_changes_nothing(kind):
    failures, random = [], np.random.default_rng(0)

    def project(y):
        if failures and random.random() < 0.02:
            failures.append(y)
            raise OSError("no licence")
        return shapes.onto_cube(y)

    def insist(call, *arguments):
        while True:
            with contextlib.suppress(OSError):
                return call(*arguments)

    domain = bco.CustomSet(project, [3, 3], 1, 2)
    learner, twin = (learners.build(kind, domain) for _ in range(2))
    expected, played = play(twin, 150), []
    failures.append(None)
    for _ in range(150):
        played.append(insist(ask, learner))
        insist(tell, learner, played[-1])
    np.testing.assert_array_equal(played, expected)
    if len(failures) == 1:
        pytest.skip("it projects too seldom to meet a failure")


def test_only_the_theorems_learners_refuse_infinity(learner):
    x = ask(learner)
    if learner.regret_bound < np.inf:
        with pytest.raises(ValueError, match="infinite loss"):
            tell(learner, x, np.inf)
    else:
        tell(learner, x, np.inf)
    assert learner.open_asks == (learner.regret_bound < np.inf)


def test_a_running_learner_cannot_be_changed(learner):
    twin = copy.deepcopy(learner)

    def meddle(x):
        with pytest.raises(RuntimeError, match="busy in run"):
            ask(learner)
        with ThreadPoolExecutor(1) as pool, pytest.raises(RuntimeError, match="busy in run"):
            pool.submit(learners.run, learner, 1).result()
        assert learner.domain.contains(learner.recommend())
        return learners.loss_at(x)

    learners.run(learner, 3, meddle)
    play(twin, 3 * twin.asks_per_round)
    assert_same_future(learner, twin)


def test_misuse_of_the_class_is_an_error_not_a_crash(kind):
    with pytest.raises(RuntimeError, match="never initialised"):
        kind.__new__(kind).recommend()
    with pytest.raises(TypeError, match="domain must be a set"):
        learners.build(kind, [(0, 1)])


def test_no_global_random_state_is_touched(kind):
    before = pickle.dumps(np.random.get_state())  # noqa: NPY002
    play(learners.build_anywhere(kind, "random", rng=None), 5)
    assert pickle.dumps(np.random.get_state()) == before  # noqa: NPY002


def test_scalars_single_rows_and_arrays_of_one_are_taken():
    found = bco.minimize(lambda x: (x - 3) ** 2, bco.Box(0, 10), rounds=100, x0=1, rng=0)
    assert (found.trace.x[0], found.x) == (1, pytest.approx([3], abs=0.01))
    policy = bco.ContextualOptimizer(bco.Box(0, 4), w0=2, rng=0)
    assert [policy.ask(context) for context in (3, [3], [[3]])] == pytest.approx([6] * 3, abs=0.01)
    policy.cancel(1)
    assert policy.open_tickets == [0, 2]
    assert (policy.predict(3), policy.predict([1, 2]).tolist()) == (6, [2, 4])
