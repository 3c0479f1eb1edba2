"""A loaded learner is the one that was saved."""

import learners
import pytest
import shapes

import bcofast as bco

every_kind = pytest.mark.parametrize("kind", learners.KINDS, ids=lambda kind: kind.__name__)


def open_asks(learner, count=3):
    return [(learners.ask(learner), learner.ticket) for _ in range(count)]


def go_on(learner, waiting, rounds=30):
    """All that a learner does from here, as bytes."""
    for x, ticket in reversed(waiting):
        learners.tell(learner, x, ticket=ticket)
    seen = learners.play(learner, rounds), learner.recommend()
    counts = learner.rounds, learner.failed, learner.ticket, learner.regret_bound
    return [array.tobytes() for array in seen], counts


@every_kind
@pytest.mark.parametrize("name", shapes.SETS)
def test_continues_bit_for_bit(kind, name, tmp_path):
    domain = shapes.build(name)
    learner = learners.build(kind, domain)
    learners.play(learner, 40)
    waiting = open_asks(learner)
    learner.save(tmp_path / "state")
    twin = bco.load(tmp_path / "state", domain=domain if "custom" in name else None)
    assert (type(twin), type(twin.domain), twin.open_asks) == (kind, type(domain), 3)
    assert go_on(twin, waiting) == go_on(learner, waiting)
