"""A loaded learner is the one that was saved."""

import json
import pickle
import subprocess
import sys
from fractions import Fraction
from pathlib import Path

import fixtures
import learners
import numpy as np
import pytest
import shapes

import bcofast as bco
from bcofast.sets import _reduction, polytope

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
    twin = bco.load(tmp_path / "state", domain=None if shapes.is_in_file(name) else domain)
    assert (type(twin), type(twin.domain), twin.open_asks) == (kind, type(domain), 3)
    assert go_on(twin, waiting) == go_on(learner, waiting)


def check_twin(learner, path, **given):
    learners.play(learner, 20)
    waiting = open_asks(learner)
    learner.save(path)
    twin = bco.load(path, **given)
    twin.save(path.with_suffix(".again"))
    assert path.with_suffix(".again").read_bytes() == path.read_bytes()
    assert go_on(twin, waiting) == go_on(learner, waiting)


DERIVED = {
    "scaled": lambda domain: domain.scaled(0.3),
    "shrunk-to-a-point": lambda domain: domain.scaled(0),
    "chart": lambda domain: domain.rounded().domain,
    "scaled-chart-of-scaled": lambda domain: domain.scaled(0.3).rounded().domain.scaled(0.7),
}


@pytest.mark.parametrize("kind", [bco.Optimizer, bco.BGD, bco.Pseudo1dOGD])
@pytest.mark.parametrize("derive", DERIVED)
@pytest.mark.parametrize("name", [name for name, (_, dim) in shapes.SETS.items() if dim])
def test_derived_sets(kind, derive, name, tmp_path):
    domain = DERIVED[derive](shapes.build(name))
    is_custom = domain.affine_dim and not shapes.is_in_file(name)
    check_twin(learners.build(kind, domain), tmp_path / "s", domain=domain if is_custom else None)


def unusual_learners():
    flat, box, ball = map(shapes.build, ["transport", "box", "ball"])
    scalars = {"horizon": np.int32(77), "loss_bound": np.float32(3.3), "lipschitz": np.float32(0.7)}
    return [
        bco.Optimizer(flat, x0=flat.sample(1, rng=1)[0], rng=1),
        bco.Optimizer(bco.Box(0, np.ones(130)), x0=np.zeros(130, int), rng=2),
        bco.BGD(flat, reshape=np.False_, **scalars),
        bco.BGD(box, horizon=1e3, loss_bound=Fraction(7, 2), alpha=np.float32(0.1), eta=1e-3),
        bco.OGD(flat, horizon=np.uint8(200), gradient_bound=np.float16(9.1)),
        bco.ContextualOptimizer(ball, model="logistic", w0=[3, 0, 0]),
        bco.Pseudo1dOGD(ball, model=bco.Exponential(), context_bound=np.float32(0.9), **scalars),
        bco.KernelizedEXP3(flat, particles=np.int64(40), variance_reduced=np.True_, **scalars),
        bco.KernelizedEXP3(ball, method="gaussian", **scalars),
        bco.OptPBCO(ball, horizon=10**15, loss_bound=3, lipschitz=1),
    ]


def test_continues_in_a_new_process(tmp_path):
    everyone = [learners.build_anywhere(kind, "birkhoff") for kind in learners.KINDS]
    jobs, expected = [], []
    for i, learner in enumerate(everyone + unusual_learners()):
        learners.play(learner, 25)
        waiting = open_asks(learner, 5)
        learner.cancel(waiting.pop(1)[1])
        learner.save(str(tmp_path / str(i)))
        jobs.append((tmp_path / str(i), waiting))
        expected.append(go_on(learner, waiting))
    script = (
        "import pickle, sys, bcofast, test_saving\n"
        "jobs = pickle.load(sys.stdin.buffer)\n"
        "seen = [test_saving.go_on(bcofast.load(path), waiting) for path, waiting in jobs]\n"
        "pickle.dump(seen, sys.stdout.buffer)"
    )
    output = subprocess.check_output(
        [sys.executable, "-c", script], input=pickle.dumps(jobs), cwd=Path(__file__).parent
    )
    assert pickle.loads(output) == expected


@every_kind
@pytest.mark.parametrize("name", ["transport", "cross"])
def test_loading_derives_no_geometry(kind, name, tmp_path, monkeypatch):
    learner = learners.build(kind, shapes.build(name))
    learner.save(tmp_path / "state")
    for step in "analyse", "clean", "hit_and_run":
        monkeypatch.delattr(polytope, step)
    monkeypatch.delattr(_reduction, "solve_equalities")
    assert go_on(bco.load(tmp_path / "state"), []) == go_on(learner, [])


@every_kind
def test_saving_from_a_run(kind, tmp_path):
    learner = learners.build_anywhere(kind, "triangle")

    def loss(x):
        if learner.rounds == 7:
            learner.save(tmp_path / "loss")
        return learners.loss_at(x)

    learners.run(learner, 10, loss, callback=lambda *_: learner.save(tmp_path / "callback"))
    from_loss, from_callback = bco.load(tmp_path / "loss"), bco.load(tmp_path / "callback")
    assert (from_loss.rounds, from_loss.open_asks) == (7, 0)
    assert learner.domain.contains(from_loss.recommend())
    assert go_on(from_callback, []) == go_on(learner, [])


def custom_model(**options):
    return bco.CustomModel(lambda w, x: w @ x[:3], lambda w, x: x[:3], **options)


@pytest.mark.parametrize("kind", [k for k in learners.KINDS if issubclass(k, bco.Pseudo1dLearner)])
@pytest.mark.parametrize(
    ("model", "other"),
    [
        (bco.Link(np.tanh), bco.Link(np.tanh, lipschitz=2)),
        (custom_model(context_size=5), custom_model()),
        (type("Mine", (bco.Logistic,), {})(), bco.Logistic()),
    ],
)
def test_a_model_with_code_is_handed_back(kind, model, other, tmp_path):
    settings = {"horizon": 99, "loss_bound": 3, "lipschitz": 1} if "horizon" in kind.__doc__ else {}
    path = tmp_path / "state"
    check_twin(kind(shapes.build("ball"), model=model, rng=0, **settings), path, model=model)
    with pytest.raises(ValueError, match=rf"a {type(model).__name__}, .* load\(path, model=...\)"):
        bco.load(path)
    for wrong in other, "linear":
        with pytest.raises(ValueError, match="model= must be the model that was saved"):
            bco.load(path, model=wrong)


def test_a_custom_set_must_be_the_same(tmp_path):
    def disc(center=shapes.DISC_CENTER, inner=2, outer=2, basis=shapes.DISC_BASIS):
        return bco.CustomSet(shapes.onto_disc, center, inner, outer, basis)

    path = tmp_path / "state"
    check_twin(
        bco.Optimizer(disc(inner=1, outer=3).scaled(0.5)), path, domain=disc(inner=1, outer=3)
    )
    with pytest.raises(ValueError, match=r"a CustomSet, .* load\(path, domain=...\)"):
        bco.load(path)
    for cause, domain in [
        ("must be the CustomSet", shapes.build("ball")),
        ("center differs", shapes.build("custom")),
        ("center differs", disc(np.add(shapes.DISC_CENTER, [0.1, 0, 0]), 1, 3)),
        ("inner_radius differs", disc(outer=3)),
        ("inner_radius differs", disc(inner=1, outer=3).scaled(0.6)),
        ("outer_radius differs", disc(inner=1)),
        ("basis differs", disc(inner=1, outer=3, basis=shapes.DISC_BASIS[:, ::-1])),
    ]:
        with pytest.raises(ValueError, match=cause):
            bco.load(path, domain=domain)


@pytest.mark.parametrize("given", [{"domain": bco.Box(0, 1)}, {"model": bco.Linear()}])
def test_a_needless_argument_is_not_ignored(given, tmp_path):
    bco.ContextualOptimizer(bco.Box(0, 1)).save(tmp_path / "state")
    with pytest.raises(ValueError, match=f"needs no {next(iter(given))}="):
        bco.load(tmp_path / "state", **given)


def test_subclasses_are_never_taken_for_their_parents(tmp_path):
    class Box(bco.Box):
        pass

    class Optimizer(bco.Optimizer):
        pass

    path = tmp_path / "state"
    with pytest.raises(TypeError, match="your own subclass"):
        Optimizer(bco.Box(0, 1)).save(path)
    assert not path.exists()
    bco.Optimizer(Box(0, 1)).save(path)
    with pytest.raises(ValueError, match="domain="):
        bco.load(path)
    loaded = bco.load(path, domain=Box(0, 1))
    assert (type(loaded), type(loaded.domain)) == (bco.Optimizer, Box)


@pytest.mark.parametrize("name", fixtures.FIXTURES)
def test_every_learner_and_set_has_a_fixture(name):
    assert (fixtures.CURRENT / f"{name}.bco").exists(), "run python tests/fixtures.py"


@pytest.mark.parametrize(
    "path", sorted(fixtures.FOLDER.glob("*/*.bco")), ids=lambda p: f"{p.parent.name}-{p.stem}"
)
def test_files_of_every_version_open_whole(path):
    record = json.loads(path.with_suffix(".json").read_text(encoding="utf-8"))
    learner = bco.load(path)
    assert type(learner).__name__ == record["kind"]
    assert (learner.rounds, learner.failed) == (record["rounds"], record["failed"])
    assert learner.open_asks == len(record["open_asks"])
    if isinstance(learner, bco.Tuner):
        assert learner.recommend() == pytest.approx(record["recommendation"])
        assert learner.open_trials == [bco.Trial(*trial) for trial in record["open_asks"]]
        fixtures.play_tuner(learner, 30)
        assert len(learner.history) == record["rounds"] + 30
        return
    # A converted learner holds its weights in other coordinates.
    assert learner.recommend().tolist() == pytest.approx(record["recommendation"], rel=1e-14, abs=0)
    go_on(learner, record["open_asks"])
    assert (learner.rounds, learner.open_asks) == (record["rounds"] + 32, 0)
    assert learner.domain.contains(learner.recommend())
