"""The plots draw the numbers that they are given, and `bcofast reproduce` writes its files."""

import csv

import numpy as np
import pytest
from matplotlib.figure import Figure

import bcofast as bco
from bcofast import experiments as ex
from bcofast.cli import main
from bcofast.experiments import figures

DISC = bco.Ball([0, 0], 1)


@pytest.fixture
def ax():
    figure = Figure()
    yield figure.subplots()
    figure.draw_without_rendering()


def lines(ax):
    return {line.get_label(): line.get_xydata() for line in ax.lines}


def test_regret_curves_end_at_the_summary(ax):
    result = ex.sweep({"$\\bad$": bco.BGD, "b": bco.Optimizer}, ex.Linear(DISC), 2000, 4)
    drawn = list(lines(result.plot(ax)).values())
    first, second = result.summary()
    assert drawn[0][-1] == pytest.approx([2000, first["mean"]])
    assert drawn[1][-1] == pytest.approx([2000, first["bound"]])
    assert drawn[2][-1] == pytest.approx([2000, second["mean"]])
    assert len(ax.collections) == 2


def test_scaling_shows_means_and_slopes(ax):
    problems = [ex.Linear(bco.Ball(np.zeros(dim), 1)) for dim in (8, 2, 4)]
    result = ex.sweep(bco.TwoPointBGD, problems, 2000, 2)
    label = f"TwoPointBGD: slope {result.slopes('dim')[0]['slope']:.2f}"
    expected = sorted((row["dim"], row["mean"]) for row in result.summary())
    np.testing.assert_allclose(lines(ex.plot_scaling(result, "dim", ax=ax))[label], expected)


@pytest.mark.parametrize(("domain", "area"), [(DISC, np.pi), (bco.Simplex(3), 3**0.5 / 2)])
def test_a_path_lies_within_the_sets_outline(ax, domain, area):
    problem = ex.Quadratic(domain)
    result = bco.run(bco.Optimizer(domain, rng=0), problem, 50)
    ex.plot_path(result, domain, best=problem.best(50), ax=ax)
    x, y = ax.patches[0].get_xy().T
    assert abs(x @ np.roll(y, 1) - y @ np.roll(x, 1)) / 2 == pytest.approx(area, rel=1e-3)
    assert ax.patches[0].get_path().contains_points(0.999 * ax.collections[0].get_offsets()).all()
    with pytest.raises(ValueError, match="two-dimensional"):
        ex.plot_path(result, bco.Simplex(5))


@pytest.mark.parametrize("rounds", [50, [50, 100]])
def test_many_series_can_be_told_apart(ax, rounds):
    cones = [ex.Absolute(bco.Ball(np.zeros(dim), 1)) for dim in range(1, 13)]
    with pytest.warns(RuntimeWarning, match="needs a smoothness"):
        result = ex.sweep([bco.BGD, bco.BarrierBGD], cones, rounds, seeds=2)
    drawn, labels = result.plot(ax).get_legend_handles_labels()
    assert not any("Barrier" in label for label in labels)
    assert len({(line.get_color(), line.get_marker()) for line in drawn}) == len(drawn) == 13
    ax.figure.draw_without_rendering()
    assert not ax.get_legend().get_window_extent().overlaps(ax.get_window_extent())


def test_a_result_plots_its_regret_or_its_losses(ax):
    problem = ex.Absolute(DISC)
    result = bco.run(problem.learner(bco.BGD, 500, rng=0), problem, 500)
    assert lines(result.plot(ax))["measured"][-1].tolist() == [500, result.regret]
    assert lines(ax)["its bound"][0, 1] == result.regret_bound
    result = bco.minimize(np.linalg.norm, DISC, rounds=20, rng=0)
    assert lines(result.plot(ax))["mean so far"][-1].tolist() == [20, result.total_loss / 20]


def test_reproduce_writes_every_figure(tmp_path, monkeypatch, capsys):
    def briefly(learners, problems, rounds, seeds):
        return ex.sweep(learners, problems, rounds if np.ndim(rounds) else 2000, 2)

    monkeypatch.setattr(figures, "sweep", briefly)
    monkeypatch.setattr(figures.Lab, "horizons", lambda *_, **__: [300, 3000])
    assert main(["reproduce", "--quick", "--out", str(tmp_path / "new")]) == 0
    assert len(list(tmp_path.glob("new/*.png"))) == len(list(tmp_path.glob("new/?-*.csv"))) == 6
    with open(tmp_path / "new" / "slopes.csv", newline="") as file:
        rows = list(csv.DictReader(file))
    assert {row["figure"] for row in rows} == set("123456")
    (exact,) = (row for row in rows if (row["learner"], row["problem"]) == ("OGD", "inside"))
    assert float(exact["slope"]) == pytest.approx(0.5, abs=0.05)
    assert "predicted" in capsys.readouterr().out
