"""How contexts reach a learner: each interface, labels, missing values, dates and mistakes."""

import copy
import datetime
import pickle
from decimal import Decimal

import learners
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import bcofast as bco
from bcofast.storage.archive import read, write

CUBE = bco.Box(0, [1, 1, 1])
ROWS = np.random.default_rng(0).uniform(-0.5, 0.5, (40, 3))
FRAME = pd.DataFrame(ROWS, columns=["a", "b", "c"])
SHUFFLED = FRAME.assign(note="extra")[["c", "note", "a", "b"]]
PSEUDO_1D = [kind for kind in learners.KINDS if issubclass(kind, bco.pseudo1d.Pseudo1dLearner)]
every_kind = pytest.mark.parametrize("kind", [bco.Optimizer, *PSEUDO_1D])
both_families = pytest.mark.parametrize("kind", [bco.Optimizer, bco.Pseudo1dOGD])


def build(kind=bco.Optimizer, size=3):
    if kind is bco.Optimizer:
        return kind(bco.Box(0, [1, 1]), context_size=size, rng=0)
    return learners.build(kind, bco.Box(0, np.ones(size)))


def loss(t, x):
    return np.sum((x - ROWS[t, 0]) ** 2) / 4


def advice(learner, context):
    return (learner.recommend if isinstance(learner, bco.Optimizer) else learner.predict)(context)


def received(learner):
    """The context that the latest open ask was given."""
    memo = learner._state()["tickets"]["memos"][-1]
    start = learner.domain.dim if isinstance(learner, bco.Optimizer) else 1
    return memo[start : start + learner.context_size]


def whole_state(learner):
    return pickle.dumps((learner.context_labels, learner._state()))


def test_every_interface_plays_the_same():
    contexts = np.where(ROWS > 0.4, np.nan, ROWS * [1, 1e3, 1e9])
    by_hand, running, embedded = build(), build(), build()
    c, x, played = bco.Handle(embedded).ctypes, np.empty(2), []
    assert (c.dim, c.action_size, c.context_size) == (2, 2, 3)
    for t, context in enumerate(contexts):
        played.append(by_hand.ask(context))
        by_hand.tell(loss(t, played[-1]))
        ticket = c.ask(c.state, context.ctypes.data, x.ctypes.data)
        assert c.tell(c.state, ticket, loss(t, x), None) == 0
        np.testing.assert_array_equal(x, played[-1])
    result = bco.run(running, loss, 40, contexts=contexts, best=[0.1, 0.2], trace="full")
    np.testing.assert_array_equal(result.trace.x, played, strict=True)
    np.testing.assert_array_equal(result.x, by_hand.recommend())
    fixed = sum(loss(t, np.array([0.1, 0.2])) for t in range(40))
    assert result.regret == pytest.approx(result.total_loss - fixed)
    for context in None, *contexts[:5]:
        address = None if context is None else context.ctypes.data
        assert c.recommend_for(c.state, address, x.ctypes.data) == 0
        np.testing.assert_array_equal(x, by_hand.recommend(context))


def test_a_context_is_needed_exactly_where_it_is_taken():
    for call, cause in [
        (build().ask, "needs a context"),
        (lambda: bco.run(build(), loss, 1), "needs contexts"),
        (lambda: build(size=0).ask([1.0]), "takes no context"),
        (lambda: learners.build(bco.BGD, CUBE).recommend([1.0]), "takes no context"),
        (lambda: build(bco.Pseudo1dOGD).recommend(ROWS[0]), "argument"),
    ]:
        with pytest.raises(TypeError, match=cause):
            call()
    for context in [1.0, 2.0], ROWS[:2], FRAME[:2], ROWS[:3, :1]:
        for call in build().ask, build().recommend:
            with pytest.raises(ValueError, match=r"shape \(3,\)"):
                call(context)


@pytest.mark.parametrize("value", [np.inf, -np.inf, -2e100])
def test_no_interface_takes_a_huge_value(value):
    learner, context, x = build(), np.array([np.nan, value, 0]), np.empty(2)
    handle, before = bco.Handle(learner), whole_state(learner)
    c, addresses = handle.ctypes, (context.ctypes.data, x.ctypes.data)
    for call in [
        lambda: learner.ask(context),
        lambda: learner.recommend(context),
        lambda: bco.run(learner, loss, 1, contexts=context[None]),
        lambda: handle.check(c.ask(c.state, *addresses)),
        lambda: handle.check(c.recommend_for(c.state, *addresses)),
    ]:
        with pytest.raises(ValueError, match="column 1 of the context"):
            call()
    assert whole_state(learner) == before


FORMS = {
    "frame": lambda frame: frame,
    "columns": lambda frame: frame.to_dict("list"),
    "records": lambda frame: frame.to_dict("records"),
    "structured": lambda frame: frame.to_records(index=False),
    "stream of rows": lambda frame: (row for _, row in frame.iterrows()),
    "stream of dicts": lambda frame: iter(frame.to_dict("records")),
    "stream of records": lambda frame: iter(frame.to_records(index=False)),
    "stream of frames": lambda frame: iter([frame[:0], frame[:1], frame[1:]]),
}


@both_families
@pytest.mark.parametrize("form", FORMS)
def test_run_reads_every_labelled_form_by_label(kind, form):
    learner, twin = build(kind), build(kind)
    for frame in FRAME, SHUFFLED:
        bco.run(learner, loss, 40, contexts=FORMS[form](frame))
        bco.run(twin, loss, 40, contexts=ROWS)
    assert (learner.context_labels, twin.context_labels) == (("a", "b", "c"), None)
    assert pickle.dumps(learner._state()) == pickle.dumps(twin._state())


@every_kind
@given(order=st.permutations(["a", "b", "c", "note"]))
def test_the_order_of_later_columns_does_not_matter(kind, order):
    learner, row = build(kind), SHUFFLED[order].iloc[1]
    learner.ask(FRAME.iloc[0])
    for context in row, dict(row), SHUFFLED[order][1:2], ROWS[1], pd.Series(ROWS[1]):
        learner.ask(context)
        np.testing.assert_array_equal(received(learner), ROWS[1])
        assert np.all(advice(learner, context) == advice(learner, ROWS[1]))


def test_predict_reads_tables_by_label():
    learner = build(bco.Pseudo1dOGD)
    bco.run(learner, loss, 40, contexts=FRAME)
    for table in SHUFFLED, SHUFFLED.to_dict("records"), pd.DataFrame(ROWS):
        np.testing.assert_array_equal(learner.predict(table), learner.predict(ROWS))


@both_families
@pytest.mark.parametrize("index", [None, pd.date_range("2026", periods=40)])
def test_windows_of_a_series_are_read_by_position(kind, index):
    learner, series = build(kind), pd.Series(ROWS[:, 0], index)
    for t in range(3):
        learner.ask(series.iloc[t : t + 3])
        np.testing.assert_array_equal(received(learner), ROWS[t : t + 3, 0])
    assert learner.context_labels is None


def test_a_series_may_be_the_column_of_a_single_feature():
    learner, frame = build(bco.Pseudo1dOGD, 1), FRAME.rename(index="row {}".format)
    bco.run(learner, loss, 40, contexts=frame["a"])
    expected = learner.predict(ROWS[:, 0])
    np.testing.assert_array_equal(learner.predict(frame["a"]), expected)
    assert learner.context_labels is None
    learner.ask(frame[["a"]].iloc[0])
    np.testing.assert_array_equal(learner.predict(frame["a"]), expected)
    assert learner.predict(frame.iloc[3]) == expected[3]


@both_families
@pytest.mark.parametrize(
    ("context", "cause"),
    [
        ({"a": 0, "c": 0, "d": 0}, "lacks 'b'"),
        (pd.Series([0, 0, 0, 0], ["a", "b", "c", "b"]), "'b' more than once"),
        (FRAME[["a", "b", "c", "a"]][:1], "'a' more than once"),
        ({"a": [0], "b": [0, 0], "c": [0]}, "column 'b' .* shape"),
        ([0, "12", 0], "column 'b' .* text"),
    ],
)
def test_mistakes_name_the_label(kind, context, cause):
    learner = build(kind)
    learner.ask(FRAME.iloc[0])
    with pytest.raises(ValueError, match=cause):
        learner.ask(context)


def forms_of(value):
    """Contexts whose middle entry is `value`, each with the name of that column."""
    row = {"a": 0.25, "b": value, "c": 0.5}
    yield [*row.values()], "1"
    yield row, "'b'"
    yield pd.Series(row, dtype=object), "'b'"
    if value is not np.ma.masked and not isinstance(value, int):
        yield pd.DataFrame([row]), "'b'"


def check_refused(kind, value, cause):
    learner = build(kind)
    before = whole_state(learner)
    for context, column in forms_of(value):
        for call in [
            learner.ask,
            lambda context: advice(learner, context),
            lambda context: bco.run(learner, loss, 1, contexts=iter([context])),
        ]:
            with pytest.raises(ValueError, match=f"column {column} of the context holds .*{cause}"):
                call(context)
    assert whole_state(learner) == before


@every_kind
@pytest.mark.parametrize(
    ("value", "cause"),
    [("12", "text"), (b"1", "text"), (np.inf, "infinity"), (1e101, "limit"), (10**400, "limit")],
    ids=lambda value: str(value)[:9],
)
def test_a_refused_value_is_named_and_fixes_no_labels(kind, value, cause):
    check_refused(kind, value, cause)


def test_text_is_sent_to_tuner():
    check_refused(bco.Optimizer, "eu", "Tuner")


@pytest.mark.parametrize("value", [np.nan, None, pd.NA, pd.NaT, np.ma.masked], ids=repr)
def test_only_optimizer_takes_missing_values(value):
    check_refused(bco.Pseudo1dOGD, value, "(NaN|date)")
    learner = build()
    for context, _ in forms_of(value):
        learner.ask(context)
        np.testing.assert_array_equal(received(learner), [0.25, np.nan, 0.5])


@pytest.mark.parametrize(
    ("value", "seconds"),
    [
        (datetime.date(1970, 1, 2), 86_400),
        (datetime.datetime(1970, 1, 1, 0, 1), 60),
        (datetime.datetime.fromisoformat("1970-01-01T02:00+01:00"), 3_600),
        (pd.Timestamp("1970-01-01T02:00+01:00"), 3_600),
        (pd.Timestamp("2027-01-01T00:00:00.25").as_unit("ns"), 1_798_761_600.25),
        (np.datetime64("1970-02"), 31 * 86_400),
        (datetime.timedelta(minutes=2), 120),
        (pd.Timedelta("1.5s"), 1.5),
    ],
    ids=str,
)
def test_only_optimizer_takes_dates(value, seconds):
    check_refused(bco.Pseudo1dOGD, value, "date")
    learner = build()
    for context, _ in forms_of(value):
        learner.ask(context)
        assert received(learner).tolist() == [0.25, seconds, 0.5]


def test_other_kinds_of_number_are_read():
    learner = build()
    learner.ask([True, Decimal("0.5"), np.float32(2)])
    assert received(learner).tolist() == [1, 0.5, 2]
    check_refused(bco.Optimizer, 1j, "not a real number")


def test_run_does_not_read_what_a_mask_hides():
    masked = np.ma.masked_greater(ROWS, 0.4)
    nullable = pd.DataFrame(masked.filled(np.nan)).astype("Float64")
    states = set()
    for contexts in masked.filled(np.nan), masked, list(masked), masked.tolist(), nullable:
        learner = build()
        bco.run(learner, loss, 40, contexts=contexts)
        states.add(whole_state(learner))
    assert len(states) == 1
    with pytest.raises(ValueError, match=r"column \d .* NaN"):
        bco.run(build(bco.Pseudo1dOGD), loss, 40, contexts=masked)


def test_the_first_labelled_context_has_no_extra_columns():
    with pytest.raises(ValueError, match=r"must have 3 columns, not 4.*note"):
        build().ask(SHUFFLED.iloc[0])


@every_kind
def test_labels_are_saved_and_copied(kind, tmp_path):
    learner, path = build(kind), tmp_path / "state"
    learner.save(path)
    assert "labels" not in read(path)[0]
    learner.ask(FRAME.iloc[0])
    learner.save(path)
    for twin in bco.load(path), pickle.loads(pickle.dumps(learner)), copy.deepcopy(learner):
        twin.ask(SHUFFLED.iloc[1])
        np.testing.assert_array_equal(received(twin), ROWS[1])
    tree = read(path)[0]
    for labels in ["a", "b"], ["a", "a", "b"], [1, 2, 3], "abc":
        write(path, tree | {"labels": labels})
        with pytest.raises(ValueError, match="labels do not fit"):
            bco.load(path)
