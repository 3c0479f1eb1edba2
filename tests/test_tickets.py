"""Late, lost and bad losses, and threads: one matrix of checks for every learner and `Tuner`."""

import copy
import pickle
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import learners
import numpy as np
import pytest

import bcofast as bco


class LearnerPlayer:
    """`ask` gives what was played and its ticket."""

    def __init__(self, kind, name="triangle"):
        self.core = learners.build_anywhere(kind, name)

    def ask(self):
        return learners.ask(self.core), self.core.ticket

    def tell(self, x, ticket, loss=None):
        learners.tell(self.core, x, loss, ticket=ticket)

    def recommend(self):
        return self.core.recommend()


class TunerPlayer:
    def __init__(self, kind, name=None):
        parameters = {"a": bco.Integer(0, 9), "b": bco.Real(0, 9), "c": bco.Choice([1, 2, 4])}
        self.core = kind(parameters, constraints=["a + b <= 9"], rng=0)

    def ask(self):
        trial = self.core.ask()
        return list(trial.params.values()), trial.ticket

    def tell(self, x, ticket, loss=None):
        self.core.tell(ticket, learners.loss_at(x) if loss is None else loss)

    def recommend(self):
        return list(self.core.recommend().values())


@pytest.fixture(params=[*learners.KINDS, bco.Tuner], ids=lambda kind: kind.__name__)
def new_player(request):
    wrapper = TunerPlayer if request.param is bco.Tuner else LearnerPlayer
    return lambda *name: wrapper(request.param, *name)


@pytest.fixture
def player(new_player):
    return new_player()


def future(player, rounds=30):
    played = []
    for _ in range(rounds):
        x, ticket = player.ask()
        player.tell(x, ticket)
        played.append(x)
    return np.array(played).tobytes(), np.array(player.recommend()).tobytes()


def test_asks_are_told_in_any_order_cancelled_or_never(player):
    asks = [player.ask() for _ in range(100)]
    assert [ticket for _, ticket in asks] == list(range(100))
    shuffled = [asks[i] for i in np.random.default_rng(0).permutation(100)]
    for x, ticket in shuffled[:90]:
        player.tell(x, np.int64(ticket))
    for _, ticket in shuffled[90:94]:
        player.core.cancel(ticket)
    for x, ticket in shuffled[:94]:
        with pytest.raises(ValueError, match="already told or cancelled"):
            player.tell(x, ticket)
    future(player)
    assert (player.core.rounds, player.core.open_asks) == (120, 6)


def test_an_unknown_ticket_raises(player):
    x, _ = player.ask()
    for unknown in (-1, 1, 10**30):
        with pytest.raises(ValueError, match="unknown ticket"):
            player.tell(x, unknown)
    with pytest.raises(TypeError, match="a ticket is an int"):
        player.core.cancel(0.0)
    with pytest.raises(TypeError, match="not None"):
        player.core.cancel(None)
    assert (player.core.rounds, player.core.open_asks) == (0, 1)


def test_open_asks_are_limited(new_player):
    core = new_player("interval").core
    arguments = [[0.1]] if getattr(core, "context_size", 0) else []
    arguments = [np.array(each) for each in arguments]
    for _ in range(1_000_000):
        core.ask(*arguments)
    with pytest.raises(RuntimeError, match="1,000,000 asks are open"):
        core.ask(*arguments)
    core.cancel(123_456)
    core.ask(*arguments)
    core.cancel(1_000_000)


@pytest.mark.parametrize("missing", [np.nan, np.ma.masked, np.ma.masked_all(1)], ids=repr)
def test_a_failed_measurement_is_counted_and_gives_no_loss(player, missing):
    future(player, 5)
    asked, twin = player.ask(), copy.deepcopy(player)
    player.tell(*asked, missing)
    twin.core.cancel(asked[1])
    assert (player.core.rounds, player.core.failed) == (6, 1)
    if not isinstance(player.core, bco.Optimizer | bco.Tuner):  # they learn where points fail
        np.testing.assert_array_equal(player.recommend(), twin.recommend())


@pytest.mark.parametrize(
    ("loss", "error"), [(-np.inf, ValueError), ("1", TypeError), (np.ones(2), TypeError)]
)
def test_a_refused_loss_changes_nothing(player, loss, error):
    asked, twin = player.ask(), copy.deepcopy(player)
    with pytest.raises(error, match="loss"):
        player.tell(*asked, loss)
    player.tell(*asked)
    twin.tell(*asked)
    assert future(player) == future(twin)


def test_saved_and_pickled_players_continue_with_their_open_asks(player, tmp_path):
    future(player, 50)
    waiting = [player.ask() for _ in range(4)]
    player.core.save(tmp_path / "state")
    loaded, pickled = copy.copy(player), pickle.loads(pickle.dumps(player))
    loaded.core = bco.load(tmp_path / "state")
    for each in (player, loaded, pickled):
        for asked in reversed(waiting):
            each.tell(*asked)
    assert future(player) == future(loaded) == future(pickled)


@pytest.mark.parametrize("name", ["box", "custom"])
def test_threads_get_their_own_tickets(new_player, name):
    player, together = new_player(name), threading.Barrier(4)

    def work(_):
        tickets = []
        for turn in range(100):
            x, ticket = player.ask()
            if turn % 2:
                together.wait(10)
            player.recommend()
            player.tell(x, ticket)
            tickets.append(ticket)
        return tickets

    usual = sys.getswitchinterval()
    sys.setswitchinterval(1e-6)
    try:
        with ThreadPoolExecutor(4) as pool:
            tickets = np.ravel(list(pool.map(work, range(4))))
    finally:
        sys.setswitchinterval(usual)
    assert sorted(tickets) == list(range(400))
    assert (player.core.rounds, player.core.open_asks) == (400, 0)
