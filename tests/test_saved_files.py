"""The write is atomic, and no file, however damaged, can do harm."""

import copy
import errno
import hashlib
import json
import os
import re
import resource
import signal
import subprocess
import sys
import time
import tracemalloc
import warnings
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from types import SimpleNamespace

import fixtures
import learners
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import bcofast as bco
from bcofast.storage import archive, files

SAVED = {path.stem: path.read_bytes() for path in sorted(fixtures.CURRENT.glob("*.bco"))}


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    return tmp_path_factory.mktemp("damaged") / "state.bco"


@pytest.fixture
def learner():
    return bco.BGD(bco.Box(0, [1, 1]), horizon=100, loss_bound=3, rng=0)


SAVE_FOR_EVER = """
import sys, numpy, bcofast
learner = bcofast.BGD(bcofast.Ball(numpy.zeros(50_000), 1), horizon=100, loss_bound=1)
while True:
    learner.ask()
    learner.tell(0.5)
    learner.save(sys.argv[1])
    print(flush=True)
"""


def test_a_kill_leaves_a_good_file_and_at_most_one_draft(tmp_path):
    command = [sys.executable, "-c", SAVE_FOR_EVER, tmp_path / "state"]
    for attempt in range(6):
        with subprocess.Popen(command, stdout=subprocess.PIPE) as child:
            assert child.stdout.readline()
            time.sleep(0.003 * attempt)
            child.kill()
        assert child.returncode == -signal.SIGKILL
        assert bco.load(tmp_path / "state").rounds > 0
        assert set(os.listdir(tmp_path)) <= {"state", ".state.0.tmp"}


def test_a_draft_that_was_left_is_removed(learner, tmp_path):
    (tmp_path / ".state.0.tmp").write_bytes(b"half a file")
    learner.save(tmp_path / "state")
    assert os.listdir(tmp_path) == ["state"]


@pytest.mark.parametrize("platform", [sys.platform, "win32"])
def test_a_failed_write_keeps_the_old_file(learner, tmp_path, monkeypatch, platform):
    monkeypatch.setattr(files, "sys", SimpleNamespace(platform=platform))
    learner.save(tmp_path / "state")
    learners.play(learner, 1)
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (1000, limits[1]))
    try:
        with pytest.raises(OSError, match=r"/state'") as caught:
            learner.save(tmp_path / "state")
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert caught.value.errno == errno.EFBIG
    assert os.listdir(tmp_path) == ["state"]
    assert bco.load(tmp_path / "state").rounds == 0


def test_threads_may_save_to_one_path(learner, tmp_path):
    def save_and_load(_):
        learner.save(tmp_path / "state")
        return bco.load(tmp_path / "state").rounds

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(save_and_load, range(100))) == [0] * 100
    assert os.listdir(tmp_path) == ["state"]


def test_links_and_permissions_are_kept(learner, tmp_path):
    real, link, plain = tmp_path / ("é" * 127), tmp_path / "link", tmp_path / "plain"
    link.symlink_to(real.name)
    learner.save(link)
    plain.touch()
    assert real.stat().st_mode == plain.stat().st_mode
    real.chmod(0o640)
    learners.play(learner, 1)
    learner.save(link)
    assert link.is_symlink()
    assert (real.stat().st_mode & 0o777, bco.load(real).rounds) == (0o640, 1)


def test_bad_paths(learner, tmp_path):
    os.mkfifo(tmp_path / "pipe")
    with pytest.raises(OSError, match="Not a regular file"):
        learner.save(tmp_path / "pipe")
    with pytest.raises(IsADirectoryError):
        learner.save(tmp_path)
    for call in learner.save, bco.load:
        with pytest.raises(FileNotFoundError, match="absent/state"):
            call(tmp_path / "absent" / "state")
        with pytest.raises(TypeError, match="PathLike"):
            call(3)
    assert os.listdir(tmp_path) == ["pipe"]


JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(),
    lambda items: st.lists(items, max_size=3) | st.dictionaries(st.text(), items, max_size=3),
    max_leaves=6,
)


def encoded(tree):
    return b"".join(archive.encode(tree))


@given(JSON)
def test_json_values_come_back_as_they_were(value):
    assert repr(archive.decode(encoded({"value": value}))) == repr({"value": value})


def test_the_bytes_are_as_documented():
    matrix = np.asfortranarray([[1, 2], [3, 4]], ">f4")
    header = b'{"tree":{"a":[null]},"arrays":[{"place":["a",0],"type":"<f4","shape":[2,2]}]}'
    assert encoded({"a": [matrix]}) == framed(header, np.array([1, 2, 3, 4], "<f4").tobytes())


@pytest.mark.parametrize("value", [{1: 2}, b"", 1j, np.array([None])])
def test_other_values_are_refused(value):
    with pytest.raises(TypeError, match="cannot save"):
        encoded({"value": value})


def framed(header, data=b"", version=2):
    sizes = np.array([version, len(header), len(data)], "<u8").tobytes()
    body = b"\x89BCO\r\n\x1a\n" + sizes + header + data
    return body + hashlib.sha256(body).digest()


def listing(**entry):
    array = {"place": ["a"], "type": "<f8", "shape": [1]} | entry
    return framed(json.dumps({"tree": {"a": None, "b": 1}, "arrays": [array]}).encode(), bytes(8))


def refused(path, content, cause=""):
    path.write_bytes(content)
    return pytest.raises(ValueError, match=f"cannot load {re.escape(str(path))}: .*{cause}")


@pytest.mark.parametrize(
    ("cause", "content"),
    [
        ("empty", b""),
        ("not a file that bcofast saved", b"\x80\x04K\x01."),
        ("version, 3, is newer", framed(b"{}", version=3)),
        ("damaged", framed(b"{}") + b"\n"),
        ("checksum", framed(b"{}").replace(b"{}", b"[]")),
        ("malformed", framed(b"[" * 100_000)),
        ("'Tomorrow', which this release does not know", encoded({"kind": "Tomorrow"})),
        ("unknown type", listing(type="|O")),
        ("unknown type or shape", listing(shape=[-1])),
        ("more data than it holds", listing(shape=[2**40, 2**40])),
        ("more data than its header lists", listing(shape=[0])),
        ("place in its header is taken", listing(place=["b"])),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_each_fault_is_named(cause, content, path):
    with refused(path, content, cause):
        bco.load(path)


@given(st.sampled_from(list(SAVED)), st.integers(1, 50) | st.integers(1), st.integers(1, 255))
def test_any_cut_or_changed_byte_is_found(path, name, position, flip):
    content = bytearray(SAVED[name])
    with refused(path, content[: position % len(content) or 1], "truncated"):
        bco.load(path)
    content[position % len(content)] ^= flip
    with refused(path, content):
        bco.load(path)


FACE = "state.projector.inner.face"


@pytest.mark.parametrize(
    ("name", "changes", "cause"),
    [
        ("BGD", {"state.sphere.used": [-1]}, "'used' of Sphere is out of range"),
        ("BGD", {"state.rounds": [1.5]}, "'rounds' does not fit"),
        ("BGD", {"state.extra": [1]}, "unknown 'extra'"),
        ("BGD", {"state.tickets.numbers": [62, 61]}, "out of order"),
        ("BGD", {"state.tickets.issued": [62]}, "never issued"),
        ("BGD", {"state.tickets.memos": [[1.0], [2.0]]}, "open asks do not fit"),
        ("BGD", {"settings.domain.geometry.center": [0.0]}, "'center' has the wrong"),
        ("OGD", {f"{FACE}.size": [1], f"{FACE}.tight": [99] * 5}, "Face contradicts"),
        ("OGD", {f"{FACE}.fixed_count": [1], f"{FACE}.fixed": [-1] * 4}, "Face contradicts"),
        ("Optimizer", {"state.internal.failures.count": [10**6]}, "out of range"),
        ("Optimizer", {"state.internal.solver.planner.working": [-1] * 10}, "Planner contradicts"),
        ("Optimizer", {"state.observations.losses": [1.0]}, "observations do not fit"),
        ("Tuner", {"state.internal.best": [1.0, 1.0, 1.0, 7.0]}, "contradicts"),
        ("Pseudo1dOGD", {"state.uniforms.left": [1]}, "contradicts"),
        ("Pseudo1dOGD", {"kind": "Pseudo1dLearner", "state": {}}, "contradicts"),
        ("particles", {"settings.particles": 10**7}, "larger 'logs' than was saved"),
        (
            "KernelizedEXP3",
            {"settings.domain": {"kind": "Ball", "center": np.zeros(9000), "radius": 1}},
            "larger 'factor' than was saved",
        ),
    ],
)
def test_a_right_checksum_does_not_excuse_the_contents(name, changes, cause, path):
    tree = archive.decode(SAVED[name])
    for place, value in changes.items():
        *way, last = place.split(".")
        branch = tree
        for key in way:
            branch = branch[key]
        branch[last] = np.array(value) if isinstance(value, list) else value
    tracemalloc.start()
    try:
        with refused(path, encoded(tree), cause):
            bco.load(path)
        assert tracemalloc.get_traced_memory()[1] < 10**7
    finally:
        tracemalloc.stop()


INTEGERS = [-(2**63), -1, 0, 1, 2, 3, 4, 5, 9, 255, 256, 257, 10**7, 2**62, 2**63 - 1]
FLOATS = [np.nan, np.inf, -np.inf, 0.0, -1.0, 0.5, 2.0, 5e-324, 1e-200, 1e30, 1e200, -1e308]
KINDS = ["Learner", "Optimizer", "Ball", "Point", "Similar", "ConvexSet", "AxisMap", "Link"]
OTHERS = [None, True, [], {}, 10**400, "gaussian", *KINDS, *INTEGERS, *FLOATS]


def places(tree):
    for key, value in tree.items():
        yield tree, key
        if isinstance(value, dict):
            yield from places(value)


def mutate(tree, random):
    """Mostly numbers change, since a file of the wrong structure never gets to play."""
    branch, key = random.choice(list(places(tree)))
    value, roll = branch[key], random.random()
    if isinstance(value, np.ndarray) and value.size and roll < 0.9:
        where = random.choice([slice(None), random.randrange(value.size)])
        new = random.choice(FLOATS if value.dtype.kind == "f" else INTEGERS)
        value.reshape(-1)[where] = np.array(new).astype(value.dtype)
    elif isinstance(value, np.ndarray) and roll < 0.97:
        branch[key] = random.choice(
            [value.T, value[1:], value[..., :0], np.r_[value, value]]
        ).copy()
    elif random.random() < 0.2:
        del branch[key]
    else:
        branch[key] = copy.copy(random.choice(OTHERS))


def load_and_play(path, content):
    """Errors are allowed, and so is nonsense. Returns whether the file was opened."""
    path.write_bytes(content)
    try:
        learner = bco.load(path)
    except ValueError as error:
        assert str(path) in str(error)  # noqa: PT017
        return False
    if isinstance(learner, bco.Tuner):
        with suppress(ValueError, ArithmeticError):
            for trial in learner.open_trials:
                learner.tell(trial, 1)
            fixtures.play_tuner(learner, 60)
            assert learner.history
        return True
    for turn, context in enumerate(learners.CONTEXTS[:60, : learner.context_size]):
        with suppress(ValueError, ArithmeticError):
            if turn < 2:  # the asks that were open
                x, ticket = learner.recommend(), 61 + turn
            else:
                x, ticket = learner.ask(context) if len(context) else learner.ask(), learner.ticket
            learners.tell(learner, x, None if (turn + 1) % 11 else np.inf, ticket=ticket)
    return True


def mutant(content, random):
    tree = archive.decode(content)
    for _ in range(random.randint(1, 3)):
        mutate(tree, random)
    return encoded(tree)


@pytest.mark.parametrize("name", SAVED)
def test_forged_files_do_no_harm(name, path):
    opened = set()

    @settings(max_examples=100)
    @given(st.randoms(use_true_random=True))
    def attempt(random):
        with warnings.catch_warnings(action="ignore", category=RuntimeWarning):
            opened.add(load_and_play(path, mutant(SAVED[name], random)))

    attempt()
    assert opened == {True, False}
