"""Ordered lists, conditions and nonlinear constraints in a spec."""

import csv
import json
from pathlib import Path

import pytest

import bcofast as bco
from bcofast.cli import main
from bcofast.cli.template import Template

SPEC = """\
constraints = ["web * batch <= 400", "policy == 'lru' or web % 2 == 0"]
[parameters]
web = { type = "integer", low = 1, high = 64, start = 8 }
batch = { type = "ordered", values = [8, 16, 64, 500], start = 16 }
policy = { type = "choice", values = ["lru", "lfu"] }
decay = { type = "real", low = 0, high = 1, when = "policy == 'lfu'" }
"""


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch, interruptible):
    monkeypatch.chdir(tmp_path)
    Path("spec.toml").write_text(SPEC)


@pytest.mark.parametrize(
    ("command", "without"),
    [
        ("run --decay={decay} {web}", "run 8"),
        ("run --decay {decay} --web {web}", "run --web 8"),
        ("run -c decay={decay} -c web={web}", "run -c web=8"),
        ("run --fast --decay={decay}", "run --fast"),
        ("run --web {web} {decay}", "run --web 8"),
        ("run --fast -- {decay}", "run --fast --"),
        ("run -1 {decay}", "run -1"),
    ],
)
def test_an_inactive_argument_is_dropped_with_its_option(command, without):
    template = Template(command.split(), ["web", "decay"])
    assert template.fill({"web": 8}) == without.split()
    assert template.fill({"web": 8, "decay": 0.5}) == command.format(web=8, decay=0.5).split()


def test_an_argument_that_is_needed_for_another_value_is_refused(capsys):
    script = "echo {web} {batch} {policy} {decay}"
    assert main(["tune", "spec.toml", "--", "sh", "-c", script]) == 2
    assert "give {decay} an argument of its own" in capsys.readouterr().err


def test_a_run_keeps_the_rules_and_its_measurements_can_be_added_again(capsys):
    program = ["sh", "-c", 'echo "$@" >> calls; echo $(( 999 - $1 * $2 - 50 * $# ))', "sh"]
    program += ["{web}", "{batch}", "{policy}", "--decay", "{decay}"]
    options = ["--rounds", "40", "--seed", "0", "--log", "log.csv"]
    assert main(["tune", "spec.toml", *options, "--", *program]) == 0
    assert json.loads(capsys.readouterr().out)["policy"] == "lfu"
    calls = [line.split() for line in Path("calls").read_text().splitlines()]
    assert {(call[2], len(call)) for call in calls} == {("lru", 3), ("lfu", 5)}
    assert all(int(call[0]) * int(call[1]) <= 400 for call in calls)
    assert main(["report", "spec.toml", "--csv", "all.csv"]) == 0
    for name in "log.csv", "all.csv":
        with open(name, newline="") as file:
            assert all((r["decay"] == "") == (r["policy"] == "lru") for r in csv.DictReader(file))
        assert main(["add", "spec.toml", name, "--state", f"{name}.state"]) == 0
        history = bco.load(f"{name}.state").history
        assert [row["decay"] is None for row in history] == [len(call) == 3 for call in calls]


def test_an_empty_cell_of_an_active_parameter_is_named(capsys):
    Path("past.csv").write_text("web,batch,policy,decay,loss\n8,16,lru,,1\n8,16,lfu,,2\n")
    assert main(["add", "spec.toml", "past.csv"]) == 2
    assert "line 3: 'decay' is missing" in capsys.readouterr().err


def test_a_past_number_that_the_list_lacks_is_kept(capsys):
    Path("past.csv").write_text("web,batch,policy,loss\n8,16,lru,1\n8,24,lru,2\n")
    assert main(["add", "spec.toml", "past.csv"]) == 0
    assert "cannot use 1 of them" in capsys.readouterr().err
    assert [row["batch"] for row in bco.load("spec.state").history] == [16, 24]


@pytest.mark.parametrize("words", ["-v {decay}", "-O3 age={decay}", "--verbose {decay}"])
def test_an_option_that_may_not_belong_to_an_inactive_value_is_refused(words):
    template = Template(["run", *words.split()], ["decay"])
    with pytest.raises(ValueError, match=f"unclear whether '{words.split()[0]}'"):
        template.check_conditions({"decay": "on"})


@pytest.mark.parametrize("option", ["--half-life", "--cache-half-life", "-h", "--HalfLife"])
def test_an_option_that_is_named_after_an_inactive_parameter_goes_with_it(option):
    template = Template(["run", option, "{half_life}"], ["half_life"])
    template.check_conditions({"half_life": "on"})
    assert template.fill({}) == ["run"]
