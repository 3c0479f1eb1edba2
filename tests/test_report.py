"""Reports: their statistics against known truths, their interface, and their plots."""

import dataclasses
import json
import math
import pickle
import runpy
from html.parser import HTMLParser
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

import bcofast as bco
from bcofast.reporting import StoppingRule
from bcofast.reporting.process import Design, Process
from bcofast.tuning._report import report as report_of

SQUARE, START = bco.Box([0, 0], [1, 1]), [0.2, 0.3]
HOSTILE = ["<script>alert(1)</script>", "$x^$", '"><img src=//a.b>', "_\x00\ud800"]


def bowl(x):
    return 20 * float(((np.asarray(x) - 0.7) ** 2).sum())


def noisy(seed=0, deviation=1.0):
    rng = np.random.default_rng(seed)
    return lambda x: bowl(x) + deviation * rng.normal()


def play(learner, loss, rounds):
    told = []
    for _ in range(rounds):
        x = learner.ask()
        told.append((x, loss(x)))
        learner.tell(told[-1][1])
    return told


def trained(loss, rounds=80, **options):
    learner = bco.Optimizer(SQUARE, START, rng=0, **options)
    play(learner, loss, rounds)
    return learner


def strict(report):
    return json.loads(json.dumps(report.to_dict(), allow_nan=False))


def test_the_process_finds_variances_and_solves_least_squares():
    rng = np.random.default_rng(0)
    groups = np.repeat(np.arange(40), 5)
    targets = 3 + 0.9 * rng.normal(size=40)[groups] + 0.4 * rng.normal(size=200)
    kernel, ones = np.equal.outer(groups, groups) * 1.0, np.ones((200, 1))
    fit = Process(Design(targets, kernel[None], [ones[:, :0]], ones.T, ones, ones[:, 0] > 0, []))
    # In a balanced one-way design, restricted likelihood gives the estimates of ANOVA.
    within = targets.reshape(40, 5).var(axis=1, ddof=1).mean()
    between = targets.reshape(40, 5).mean(axis=1).var(ddof=1) - within / 5
    assert fit.weights[[0, -2]] == pytest.approx([between, within], rel=0.02)
    assert fit.levels == pytest.approx([targets.mean()], abs=1e-3)


@pytest.mark.parametrize("name", ["heavy tails", "kinks", "wandering load", "seeds", "a limit"])
def test_calibration(name):
    bench = runpy.run_path(str(Path(__file__).parents[1] / "bench" / "calibration.py"))
    family = dataclasses.replace(bench["FAMILIES"][name], dim=2, rounds=80, gain=6)
    found = bench["measure"](family, range(20))
    assert min(found["covered"], found["bounded"], found["better"]) >= 0.8
    assert found["margin"] < 3.5


def test_noise_alone_is_rarely_called_a_gain():
    rng = np.random.default_rng(0)
    reports = [trained(lambda x: rng.normal(), 40).report() for _ in range(30)]
    assert sum(report.is_better for report in reports) <= 2
    kept = [report for report in reports if report.settings.tolist() == START]
    assert {(report.gain, report.interval) for report in kept} == {(0, (0, 0))}
    assert "keep the start" in str(kept[0])


@pytest.mark.parametrize("rounds", [0, 1, 11])
def test_too_few_rounds_claim_nothing(rounds, tmp_path):
    report = trained(noisy(), rounds).report()
    assert "too few rounds" in str(report)
    assert not report.is_better
    found = strict(report)
    assert (found["gain"], found["interval"], found["remaining"]) == (None, [None, None], None)
    report.to_html(tmp_path / "page.html")


def test_too_few_rounds_claim_nothing_of_a_limit():
    learner = bco.Optimizer(bco.Box([0, 0], [1, 1]), limits=[5], rng=0)
    for _ in range(8):
        x = learner.ask()
        learner.tell(x[0], measured=[1 + x[1]])
    assert np.isnan(list(learner.report().limits.values())).all()


@pytest.mark.parametrize(("scale", "offset"), [(2.0**-200, 0), (2.0**200, 0), (1, 2.0**20)])
def test_units_do_not_matter(scale, offset):
    loss = noisy()
    plain, other = trained(noisy()).report(), trained(lambda x: scale * loss(x) + offset).report()
    assert np.divide(other.interval, scale) == pytest.approx(plain.interval, rel=1e-3)
    assert other.remaining / scale == pytest.approx(plain.remaining, rel=0.2)


def test_a_report_changes_nothing():
    first, second = trained(noisy()), trained(noisy())
    report = first.report()
    assert report.settings.tolist() == first.recommend().tolist()
    assert strict(first.report()) == strict(report)
    assert first.ask().tolist() == second.ask().tolist()


def test_pairs_give_students_interval_until_the_recommendation_moves():
    loss = noisy()
    learner = trained(loss)
    learner.confirm(24)
    told = play(learner, loss, 4)
    assert learner.report().pairs == 0
    told += play(learner, loss, 20)
    starts, others = ([y for x, y in told if (x.tolist() == START) == is_it] for is_it in (1, 0))
    report = learner.report()
    assert report.pairs == 12
    assert report.interval == pytest.approx(stats.ttest_rel(starts, others).confidence_interval())
    play(learner, loss, 60)
    report = learner.report()
    assert report.pairs == 0
    assert report.interval[0] < bowl(START) - bowl(report.settings) < report.interval[1]


def test_with_contexts_the_gain_is_the_policys():
    rng, learner = (
        np.random.default_rng(0),
        bco.Optimizer(SQUARE, [0.7, 0.7], context_size=1, rng=0),
    )

    def tune(rounds):
        for context in rng.uniform(-0.25, 0.25, (rounds, 1)):
            x = learner.ask(context)
            learner.tell(bowl(x - context) + 30 * context[0] + 0.1 * rng.normal())
        return learner.report()

    best = 40 * 0.25**2 / 3  # no fixed point is better than the start
    report = tune(200)
    assert 0.6 * best < report.interval[0] < best < report.interval[1] < 1.4 * best
    learner.confirm(200)
    report = tune(200)  # unadjusted, the contexts would give a margin of 1.2
    assert (report.pairs, report.gain) == (100, pytest.approx(best, rel=0.25))
    assert report.interval[1] - report.gain < 0.25


def test_a_start_that_fails_is_named():
    loss = noisy()
    report = trained(lambda x: math.inf if x[0] < 0.21 else loss(x), 120).report()
    assert "The start failed" in str(report)
    assert math.isnan(report.gain)


@pytest.fixture(scope="module")
def tuned():
    rng, (a, b, c, d) = np.random.default_rng(0), HOSTILE
    parameters = {
        a: bco.Real(0, 1, start=0.1),
        b: bco.Integer(1, 1000, log=True, start=20),
        c: bco.Choice(["</svg>", "$\\q$"]),
        d: bco.Real(0, 1),
        "fixed": {"a": [1, None]},
    }
    tuner = bco.Tuner(parameters, limits="up >= 0.3", maximize=True, history=True, rng=0)

    def reward(params):
        return (
            -60 * (params[a] - 0.7) ** 2 - math.log(params[b] / 50) ** 2 + (params[c] != "</svg>")
        )

    for _ in range(200):
        trial = tuner.ask()
        measured = {"up": trial.params[a] + 0.01 * rng.normal()}
        tuner.tell(trial, reward(trial.params) + 0.3 * rng.normal(), measured=measured)
    return tuner, report_of(tuner), reward


def test_a_tuners_report_has_its_names_and_signs(tuned):
    tuner, report, reward = tuned
    assert report.settings == strict(report)["settings"] == tuner.recommend()
    assert 0 < report.interval[0] < reward(report.settings) - reward(report.start)
    assert reward(report.settings) - reward(report.start) < report.interval[1]
    assert sum(report.importance.values()) == pytest.approx(1)
    assert report.importance[HOSTILE[0]] > 0.5 > 0.05 > report.importance[HOSTILE[3]]
    assert report.limits["up"] == pytest.approx([report.settings[HOSTILE[0]]] * 3, abs=0.03)
    assert "the limit >= 0.3 holds" in str(report)
    assert "the limit up >= 0.3: up averaged 0." in str(report)


def test_the_page_keeps_names_as_text(tuned, tmp_path):
    tags, attributes, texts = set(), set(), []

    class Reader(HTMLParser):
        def handle_starttag(self, tag, found):
            tags.add(tag)
            attributes.update(name for name, _ in found)

        def handle_data(self, data):
            texts.append(data)

    tuned[1].to_html(tmp_path / "page.html")
    Reader().feed((tmp_path / "page.html").read_text(encoding="utf-8"))
    assert "svg" in tags
    assert not tags & {"script", "img", "link"}
    assert not attributes & {"src", "href"}
    assert {*HOSTILE[:3], "</svg>"} <= {*texts}
    assert [path.name for path in tmp_path.iterdir()] == ["page.html"]


def test_the_figure_shows_every_trial_and_reads_no_mathtext(tuned):
    pyplot = pytest.importorskip("matplotlib.pyplot")
    figure = tuned[1].plot()
    figure.canvas.draw()
    assert len(figure.axes) == 1 + 2 * 4
    losses = [row["loss"] for row in tuned[0].history]
    assert figure.axes[0].lines[0].get_ydata().tolist() == losses
    pyplot.close(figure)


def test_a_result_keeps_the_report_of_its_own_end():
    learner, loss, seen = bco.Optimizer(SQUARE, START, rng=0), noisy(), []
    result = bco.run(learner, lambda t, x: loss(x), 60, callback=seen.append)
    expected = strict(learner.report())
    bco.run(learner, lambda t, x: -loss(x), 60)
    assert strict(pickle.loads(pickle.dumps(result)).report()) == expected
    assert strict(result.report()) == expected
    with pytest.raises(RuntimeError, match="moved on"):
        seen[0].report()
    result = bco.minimize(
        loss, SQUARE, rounds=60, callback=lambda now: now.report().rounds == 30, callback_every=15
    )
    assert result.rounds == 30


def test_other_learners_have_no_report():
    learner = bco.BGD(SQUARE, horizon=10, loss_bound=30)
    with pytest.raises(TypeError, match="needs an Optimizer, not BGD"):
        bco.run(learner, lambda t, x: bowl(x), 5, tolerance=1)
    with pytest.raises(TypeError, match="only a run of an Optimizer"):
        bco.run(learner, lambda t, x: bowl(x), 5).report()


def test_a_tolerance_stops_the_run_when_it_is_met():
    result = bco.minimize(noisy(0, 0.1), SQUARE, x0=START, rounds=2000, tolerance=0.1, rng=0)
    assert result.converged
    assert result.rounds < 500
    assert max(bowl(result.x), result.report().remaining) < 0.1
    result = bco.minimize(noisy(), SQUARE, rounds=50, tolerance=1e-6, rng=0)
    assert (result.converged, result.rounds) == (False, 50)


@pytest.mark.parametrize("tolerance", [0, -1, math.nan, "1"])
def test_a_bad_tolerance_is_refused(tolerance):
    with pytest.raises((ValueError, TypeError), match="tolerance"):
        bco.minimize(bowl, SQUARE, rounds=5, tolerance=tolerance)


def test_the_rule_looks_rarely():
    report, rule, looks = trained(noisy(), 0).report(), StoppingRule(1), []
    assert not any(rule.is_met(t, lambda t=t: looks.append(t) or report) for t in range(10_000))
    assert looks[0] == 20
    assert np.divide(looks[1:], looks[:-1]) == pytest.approx(1.4, abs=0.04)


@settings(max_examples=40, deadline=None, derandomize=True)
@given(
    st.lists(
        st.floats(min_value=-1e308) | st.sampled_from([0.0, 1.0, math.nan]), min_size=1, max_size=30
    )
)
def test_any_losses_give_a_report(tmp_path_factory, losses):
    stream = iter(losses * 30)
    report = trained(lambda x: next(stream), 30).report()
    assert not report.interval[0] > report.gain
    assert not report.interval[1] < report.gain
    assert report.remaining >= 0
    assert strict(report)["rounds"] == 30
    report.to_html(tmp_path_factory.getbasetemp() / "page.html")
