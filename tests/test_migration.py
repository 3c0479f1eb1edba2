"""Files of format 1 open whole, and go on from what they had learnt."""

import csv
import hashlib
import json
import lzma
import shutil
import tracemalloc
import warnings
from contextlib import suppress

import numpy as np
import old_runs
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from old_runs import CONTEXTUAL_RUNS, FOLDER, LATER_ROUNDS, RUNS
from test_saved_files import encoded, mutate

import bcofast as bco
from bcofast.adaptive.optimizer import REVISION
from bcofast.cli import main
from bcofast.migrations import migrated
from bcofast.migrations._optimizer import MOST_ROWS
from bcofast.storage import archive
from bcofast.storage.saveable import Given

ALL_RUNS = RUNS | CONTEXTUAL_RUNS
SAVED = {name: lzma.decompress((FOLDER / f"{name}.bco.xz").read_bytes()) for name in ALL_RUNS}
MEASURED = ["opening", "no-model", "point", "tuner-opening", "tuner-history"]


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    return tmp_path_factory.mktemp("migration") / "state.bco"


def record_of(name):
    return json.loads((FOLDER / f"{name}.json").read_text(encoding="utf-8"))


def opened(name, path, tree=None):
    path.write_bytes(SAVED[name] if tree is None else in_format_1(tree))
    return bco.load(path, **old_runs.given(name))


def in_format_1(tree):
    body = bytearray(encoded(tree)[: -archive.DIGEST_SIZE])
    body[8:16] = (1).to_bytes(8, "little")
    return body + hashlib.sha256(body).digest()


def changed(name, changes):
    tree = archive.decode(SAVED[name])
    for place, value in changes.items():
        *way, last = place.split(".")
        branch = tree
        for key in way:
            branch = branch[key]
        branch[last] = np.array(value) if isinstance(value, list) else value
    return tree


def state_of(learner):
    return (learner._learner if isinstance(learner, bco.Tuner) else learner)._state()


@pytest.mark.parametrize("name", RUNS)
def test_the_counts_the_recommendation_and_the_open_asks_are_kept(name, path):
    record, learner = record_of(name), opened(name, path)
    for _ in range(2):  # and again once it is in the present format
        assert (learner.rounds, learner.failed) == (record["rounds"], record["failed"])
        if isinstance(learner, bco.Tuner):
            assert learner.recommend() == pytest.approx(record["recommendation"])
            assert learner.open_trials == [bco.Trial(*ask) for ask in record["open_asks"]]
        else:
            assert learner.recommend().tolist() == record["recommendation"]
            actions = state_of(learner)["tickets"]["memos"][:, :-1].tolist()
            asks = zip(actions, learner.open_tickets, strict=True)
            assert list(map(list, asks)) == record["open_asks"]
        learner.save(path)
        learner = bco.load(path, **old_runs.given(name))


@pytest.mark.parametrize("name", sorted(RUNS.keys() - {"no-model", "point"}))
def test_it_goes_on_from_what_it_had_learnt(name, path):
    run, record, seeds = RUNS[name], record_of(name), range(1, 6)
    later = np.median([run.go_on(opened(name, path), record["open_asks"], seed) for seed in seeds])
    cold = np.median([run.play(run.build(seed), LATER_ROUNDS, seed) for seed in seeds])
    # A tuner also pays for looking at other valleys, which release 0.1.0 never did.
    assert later < (8 if name.startswith("tuner") else 4) * record["later_regret"]
    # Format 1 did not keep the refused points, so the border must be found again.
    assert later < cold / (1 if name == "refusals" else 4)


@pytest.mark.parametrize("name", RUNS)
def test_stand_ins_are_marked_and_few_and_in_the_set(name, path):
    learner = opened(name, path)
    seen = state_of(learner)["observations"]
    count = len(seen["losses"])
    assert count <= min(learner.rounds, MOST_ROWS)
    assert (seen["inferred"], seen["dropped"]) == (0 if name in MEASURED else count, 0)
    again = state_of(opened(name, path))["observations"]
    np.testing.assert_array_equal(again["losses"], seen["losses"])
    if not isinstance(learner, bco.Tuner):
        assert learner.domain.contains(seen["actions"]).all()
    else:
        assert set(seen["actions"][:, -1]) == {0, 1, 2}


@pytest.mark.parametrize("name", ["opening", "tuner-opening", "tuner-history"])
def test_measured_losses_stay_with_their_points(name, path):
    learner, run = opened(name, path), RUNS[name]
    seen = state_of(learner)["observations"]
    actions = seen["actions"]
    if isinstance(learner, bco.Tuner):
        actions = map(learner._learner.codec.params, actions)
    errors = seen["losses"] - [5 + run.regret(action) for action in actions]
    assert len(errors) > 0.9 * run.rounds
    assert np.nanmax(abs(errors)) < 5 * run.noise


@pytest.mark.parametrize("revision", [REVISION - 1, REVISION + 1])
def test_another_revision_is_rebuilt_from_the_stable_part(revision, path):
    def loss(x):
        return np.sum((x - [0.3, 0.8]) ** 2)

    learner = bco.Optimizer(bco.Box(0, [1, 1]), rng=0)
    bco.run(learner, lambda t, x: loss(x), 100)
    waiting, ticket = learner.ask(), learner.ticket
    learner.save(path)
    tree, _ = archive.read(path)
    tree["state"] |= {"revision": revision, "internal": {"unknown": 1}}
    archive.write(path, tree)
    rebuilt = bco.load(path)
    assert (rebuilt.rounds, list(rebuilt.open_tickets)) == (100, [ticket])
    np.testing.assert_array_equal(rebuilt.recommend(), learner.recommend())
    rebuilt.tell(loss(waiting), ticket=ticket)
    assert bco.run(rebuilt, lambda t, x: loss(x), 50).total_loss < 0.05


@pytest.mark.parametrize("name", CONTEXTUAL_RUNS)
def test_a_contextual_optimizer_opens_whole(name, path):
    run, record, learner = CONTEXTUAL_RUNS[name], record_of(name), opened(name, path)
    for _ in range(2):  # and again once it is in the present format
        assert (learner.rounds, learner.failed) == (record["rounds"], record["failed"])
        assert learner.recommend() == pytest.approx(record["recommendation"])
        assert learner.open_tickets == [ticket for _, _, ticket in record["open_asks"]]
        for context, played, ticket in record["open_asks"]:
            weights = learner.played_weights(ticket)
            assert learner.domain.contains(weights)
            assert run.number(weights, np.array(context)) == pytest.approx(played)
        learner.save(path)
        learner = bco.load(path, **old_runs.given(name))
    for ask in record["open_asks"]:
        run.tell(learner, *ask)
    assert (learner.rounds, learner.open_asks) == (record["rounds"] + 2, 0)


@pytest.mark.parametrize("name", CONTEXTUAL_RUNS)
def test_the_records_of_open_asks_are_in_the_users_terms(name):
    run, record = CONTEXTUAL_RUNS[name], record_of(name)
    state = migrated(archive.decode(SAVED[name]), 1, Given(**old_runs.given(name)))["state"]
    assert state["recommendation"].tolist() == record["recommendation"]
    assert (state["reach"] == 0) == (name in ("contextual-scouting", "contextual-point"))
    weights = np.array(record["recommendation"])
    directions = run.domain.sample(10, rng=0) - run.domain.center
    for memo, (context, played, _) in zip(
        state["tickets"]["memos"], record["open_asks"], strict=True
    ):
        (score, center, size, _), gradient = np.split(memo[-4 - len(weights) :], [4])
        assert size == pytest.approx(abs(score - center))
        if isinstance(run.model, bco.CustomModel):
            true = old_runs.bent_gradient(weights, np.array(context))
            assert directions @ gradient == pytest.approx(directions @ true)
            assert score - center == pytest.approx(played - run.number(weights, np.array(context)))
            assert center == pytest.approx(gradient @ weights, abs=0.1 * size)
        else:
            assert gradient.tolist() == context
            assert center == pytest.approx(gradient @ weights)


@pytest.mark.parametrize("name", sorted(CONTEXTUAL_RUNS.keys() - {"contextual-point"}))
def test_a_contextual_optimizer_goes_on_from_what_it_had_learnt(name, path):
    run, record, seeds = CONTEXTUAL_RUNS[name], record_of(name), range(1, 6)
    later = np.median([run.go_on(opened(name, path), record["open_asks"], seed) for seed in seeds])
    cold = np.median([run.play(run.build(seed), LATER_ROUNDS, seed) for seed in seeds])
    assert later < 4 * record["later_regret"]
    assert later < (2 * cold if name == "contextual-scouting" else cold / 3)


def test_a_history_is_kept(path):
    history = opened("tuner-history", path).history
    saved = archive.decode(SAVED["tuner-history"])["history"].reshape(len(history), -1)
    np.testing.assert_array_equal([[row["ticket"], row["loss"]] for row in history], saved[:, :2])


def test_the_fixtures_cover_the_lens_and_the_border():
    zoomed, refusals = (archive.decode(SAVED[name])["state"] for name in ("zoomed", "refusals"))
    assert zoomed["planner"]["projector"]["narrowest"] < 0.1
    assert refusals["planner"]["repulsion"].any()


def test_a_custom_set_must_be_handed_back(path):
    path.write_bytes(SAVED["custom"])
    with pytest.raises(ValueError, match="pass the same one"):
        bco.load(path)
    path.write_bytes(SAVED["noisy"])
    with pytest.raises(ValueError, match="needs no domain="):
        bco.load(path, **old_runs.given("custom"))


def test_a_custom_model_must_be_handed_back(path):
    path.write_bytes(SAVED["contextual-custom-box"])
    with pytest.raises(ValueError, match="pass the same one"):
        bco.load(path)
    with pytest.raises(ValueError, match="must be the model that was saved"):
        bco.load(path, **old_runs.given("contextual-custom-simplex"))


def test_a_model_that_overflowed_gives_way_to_the_measured_losses(path):
    learner = opened("noisy", path, changed("noisy", {"state.noise": [np.inf]}))
    assert learner.recommend().tolist() == record_of("noisy")["recommendation"]
    assert state_of(learner)["observations"]["inferred"] == 0


@pytest.mark.parametrize("name", ["noisy", "tuner"])
def test_the_nan_that_format_1_could_hold_is_tolerated(name, path):
    tree, record = archive.decode(SAVED[name]), record_of(name)
    state = tree["state"]
    state["planner"]["projector"]["widths"][0] = state["home"][0] = np.nan
    assert opened(name, path, tree).recommend() == pytest.approx(record["recommendation"])
    state["center"][0] = state["opening"]["points"][0] = state["tickets"]["memos"][0, 3] = np.nan
    learner = opened(name, path, tree)
    assert RUNS[name].regret(learner.recommend()) < 0.1
    assert learner.open_asks == 2


@pytest.mark.usefixtures("interruptible")
def test_a_killed_command_resumes(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(shutil.copytree(FOLDER / "command", tmp_path / "run"))
    log = tmp_path / "run" / "log.csv"
    before, (waiting,) = log.read_bytes(), bco.load("run.state").open_trials
    assert not main(old_runs.COMMAND)
    printed = capsys.readouterr()
    assert f"after {old_runs.STOP_AFTER} of 120 rounds" in printed.err
    assert json.loads(printed.out) == pytest.approx({"a": 70, "b": 10}, abs=1)
    assert log.read_bytes().startswith(before)
    rows = list(csv.DictReader(log.read_text(encoding="utf-8").splitlines()))
    assert [int(row["round"]) for row in rows] == list(range(1, 121))
    later = rows[old_runs.STOP_AFTER :]
    assert {name: int(later[0][name]) for name in "ab"} == waiting.params
    assert np.median([float(row["loss"]) for row in later]) < 10


@pytest.mark.parametrize(
    ("name", "changes", "cause"),
    [
        ("noisy", {"state.opening.count": [10**6]}, "'count' of observations is out of range"),
        ("noisy", {"state.model.terms": [1.0]}, "'terms' has the wrong"),
        ("noisy", {"state.planner.projector.widths": [0.0] * 5}, "'widths' are out of range"),
        ("noisy", {"state.tickets.memos": [[1.0], [2.0]]}, "open asks do not fit"),
        ("noisy", {"state.tickets.issued": [3]}, "never issued"),
        (
            "noisy",
            {"settings.domain": {"kind": "Ball", "center": np.zeros(9000), "radius": 1}},
            "'widths' has the wrong",
        ),
        (
            "point",
            {
                "settings.domain": {"kind": "Point", "center": np.zeros(20_000)},
                "state.tickets.memos": np.zeros((20_000, 3)),
            },
            "open asks do not fit",
        ),
        ("tuner-history", {"history": [0.0, 1, 1, 1, 0.1, 0.1, 7]}, "contradicts"),
        ("contextual-noisy", {"state.doubt": [-1.0]}, "'doubt' is negative"),
        ("contextual-noisy", {"state.doubt": [np.inf]}, "'doubt' is not finite"),
        ("contextual-noisy", {"state.estimate.mean": [np.nan] * 5}, "'mean' is not finite"),
        ("contextual-noisy", {"state.scout.done": [1.0]}, "'done' has the wrong"),
        ("contextual-noisy", {"state.tickets.memos": [[1.0], [2.0]]}, "'memos' has the wrong"),
        (
            "contextual-noisy",
            {"settings.domain": {"kind": "Ball", "center": np.zeros(9000), "radius": 1}},
            "'mean' has the wrong",
        ),
    ],
)
def test_malformed_contents_are_refused(name, changes, cause, path):
    tree = changed(name, changes)
    tracemalloc.start()
    try:
        with pytest.raises(ValueError, match=f"cannot load .*{cause}"):
            opened(name, path, tree)
        assert tracemalloc.get_traced_memory()[1] < 10**7
    finally:
        tracemalloc.stop()


def load_and_play(name, path, tree):
    """Errors are allowed, and so is nonsense. Returns whether the file was opened."""
    try:
        learner = opened(name, path, tree)
    except ValueError as error:
        assert str(path) in str(error)  # noqa: PT017
        return False
    with suppress(ValueError, ArithmeticError):
        learner.recommend()
        for turn, ask in enumerate(record_of(name)["open_asks"]):
            if name in RUNS:
                RUNS[name].tell(learner, learner.recommend(), ask[-1], turn)
            else:
                CONTEXTUAL_RUNS[name].tell(learner, *ask, turn)
        ALL_RUNS[name].play(learner, 20, 0)
    return True


@pytest.mark.parametrize("name", ALL_RUNS)
def test_forged_files_do_no_harm(name, path):
    seen = set()

    @settings(max_examples=25 if name == "150-dimensions" else 100)
    @given(st.randoms(use_true_random=True))
    def attempt(random):
        tree = archive.decode(SAVED[name])
        with warnings.catch_warnings(action="ignore", category=RuntimeWarning):
            for _ in range(random.randint(1, 3)):
                mutate(tree, random)
            seen.add(load_and_play(name, path, tree))

    attempt()
    assert seen == {True, False}
