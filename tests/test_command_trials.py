"""`bcofast ask`, `tell` and their kin, alone, side by side, and under SIGKILL."""

import csv
import json
import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import old_runs
import pytest
from test_command import FILES, LOSS, SPEC, TIGHTER, launch, rows, tune, wait_for

import bcofast as bco
from bcofast.cli import main
from bcofast.cli.spec import read_spec

pytestmark = pytest.mark.usefixtures("interruptible")


@pytest.fixture
def call(tmp_path, monkeypatch, capsys):
    """Runs a subcommand on the spec, and returns its JSON lines, or else its error."""
    monkeypatch.chdir(tmp_path)
    Path("spec.toml").write_text("rng = 0\n" + SPEC)

    def run(text, status=0):
        capsys.readouterr()
        name, *words = text.split()
        assert main([name, "spec.toml", *words]) == status
        out, run.err = capsys.readouterr()
        return run.err if status else [json.loads(line) for line in out.splitlines()]

    return run


def prepend(text):
    Path("spec.toml").write_text(f"{text}\n{Path('spec.toml').read_text()}")


def losses(path="spec.state"):
    return {row["ticket"]: row["loss"] for row in bco.load(path).history}


def test_the_trials_are_those_of_a_tuner(call):
    prepend('context = ["load", "site"]\nlimits = ["p99 <= 60"]\nseeded = true')
    twin = bco.Tuner(
        dict.fromkeys("ab", bco.Integer(0, 100, start=20)),
        constraints=["a + b <= 100"],
        context=["load", "site"],
        limits=["p99 <= 60"],
        seeded=True,
        rng=0,
    )
    sites = [("eu", "eu"), ('"12"', "12"), ("", None), ("TRUE", True)]
    for load, (typed, site) in enumerate(sites * 5):
        trial = twin.ask({"load": -load, "site": site})
        expected = {"ticket": trial.ticket, "params": trial.params, "seed": trial.seed}
        assert call(f"ask --context load=-{load} --context site={typed}") == [expected]
        a = trial.params["a"]
        twin.tell(trial, -a, measured={"p99": a})
        assert call(f"tell {trial.ticket} {-a} --measured p99={a}") == []
    best = twin.recommend({"load": -3, "site": "eu"})
    assert call("recommend --context load=-3 --context site=eu") == [best]
    assert call("report --json") == [bco.load("spec.state").report().to_dict()]
    assert call("report --html page.html") == []
    assert "<html" in Path("page.html").read_text(encoding="utf-8")


@pytest.mark.parametrize("text", ["-3", "-1e-5", "-.5", "-- -2.5", "-inf", "nan"])
def test_a_loss_may_be_negative(call, text):
    prepend("maximize = true")
    call("ask")
    call(f"tell 0 {text}")
    assert repr(losses()[0]) == repr(float(text.split()[-1]))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("tell 0 1 --measured p99=1", "already told"),
        ("tell 9 1 --measured p99=1", "never issued"),
        ("tell 1 1,5", "decimal point"),
        ("tell 1 -inf", "infinitely good"),
        ("tell 1 1", "--measured p99=VALUE"),
        ("tell 1 1 --measured p99", "NAME=VALUE"),
        ("tell 1 1 --measured p98=1", "'p98', which is in none of the limits"),
        ("tell 1 1 --state other", "there is no run in other"),
        ("ask", "--context load=VALUE"),
        ("ask --context load=0,5", "decimal point"),
        ("ask --context load=1 --context load=2", "twice"),
        ("ask --context load=1 --state nowhere/state", "no folder"),
        ("cancel 1 0", "already told"),
        ("cancel", "give tickets"),
        ("report --csv spec.state", "own spec or state"),
        ("report --csv out --html out", "both name out"),
    ],
)
def test_a_mistake_changes_nothing(call, text, message):
    prepend('context = ["load"]\nlimits = ["p99 <= 60"]')
    for step in "ask --context load=1", "ask --context load=2", "tell 0 1 --measured p99=1":
        call(step)
    before = {path: path.read_bytes() for path in Path().iterdir()}
    assert message in call(text, status=2)
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


def test_open_trials_are_listed_and_cancelled(call):
    asked = [call("ask")[0] for _ in range(4)]
    call("tell 1 5")
    call("cancel 2")
    call("cancel --older-than 3600")
    listed = call("pending")
    assert [each.pop("asked")[:2] for each in listed] == ["20"] * 2
    assert listed == [asked[0], asked[3]]
    call("cancel --older-than 1e-9")
    assert call("pending") == []
    assert call("ask")[0]["ticket"] == 4
    call("cancel --all")
    assert call("pending") == []


def test_a_trial_outlives_a_change_of_the_spec(call):
    call("ask")
    Path("spec.toml").write_text(TIGHTER)
    assert sum(call("ask")[0]["params"].values()) <= 30
    assert "'a + b <= 30' is new" in call.err
    call("tell 0 7")
    assert call.err == ""
    assert [(row["a"], row["loss"]) for row in bco.load("spec.state").history] == [(20, 7)]


@pytest.mark.parametrize(
    ("before", "after", "measured"),
    [
        ("limits = ['p99 <= 9']", "", "--measured p99=3"),
        ("limits = ['p99 <= 9']", "measure.p99.json = 'p99'", "--measured p99=3"),
        ("limits = ['p99 <= 9']", "", ""),
        ("", "limits = ['p99 <= 9']", ""),
    ],
)
def test_a_trial_outlives_a_change_of_the_limits(call, before, after, measured):
    prepend(before)
    call("ask")
    Path("spec.toml").write_text(f"{after}\n{SPEC}")
    call(f"tell 0 7 {measured}")
    call("report --csv all.csv")
    (row,) = rows("all.csv")
    assert (row["loss"], row.get("p99") == "3.0") == ("7.0", bool(measured))


def test_tune_keeps_its_result_and_stops_when_another_command_changes_the_spec(call):
    Path("tighter.toml").write_text(TIGHTER)
    script = f"{sys.executable} -m bcofast ask tighter.toml --state run.state; {LOSS}"
    assert tune(f"--rounds 5 {FILES}", script) == 1
    assert losses("run.state") == {0: 4000}


def test_a_state_that_python_saved_is_never_removed(call):
    tuner = read_spec(Path("spec.toml")).tuner()
    tuner.add({"a": 1, "b": 2}, 3.0)
    tuner.save("run.state")
    assert tune(f"--rounds 1 {FILES}", "exit 1; " + LOSS) == 1
    assert losses("run.state")[None] == 3


def test_confirm_spends_the_next_asks_on_the_start_and_the_recommendation(call):
    assert tune("--rounds 30") == 0
    best = call("report --json")[0]["settings"]
    call("confirm 4")
    asked = [call("ask")[0]["params"] for _ in range(4)]
    assert asked.count(best) == asked.count({"a": 20, "b": 20}) == 2


def test_by_default_all_share_one_state_unless_there_are_several(call):
    call("ask")
    assert tune("--rounds 2") == tune("--rounds 3") == 0
    assert tune("--rounds 1", LOSS + " ") == tune("--rounds 1", LOSS + "  ") == 0
    call("tell 0 1")
    assert list(losses()) == [1, 2, 3, 0]
    os.remove("spec.state")
    assert "several runs" in call("ask", status=2)


def test_a_broken_program_does_not_take_other_peoples_tickets_with_it(call):
    call("ask --state run.state")
    assert tune(f"--rounds 20 {FILES}", "exit 1; " + LOSS) == 1
    assert [each["ticket"] for each in call("pending --state run.state")] == [0]
    assert tune(f"--rounds 12 {FILES}") == 0


def test_a_state_of_the_first_release_gains_a_history(call):
    shutil.copytree(old_runs.FOLDER / "command", ".", dirs_exist_ok=True)
    (trial,) = call("ask --state run.state")
    call(f"tell {trial['ticket']} 4000 --state run.state")
    call("report --state run.state --csv all.csv")
    assert [(row["a"], row["loss"]) for row in rows("all.csv")] == [
        (str(trial["params"]["a"]), "4000.0")
    ]
    assert (
        main([word.replace("120", str(old_runs.STOP_AFTER + 3)) for word in old_runs.COMMAND]) == 0
    )
    assert [int(row["round"]) - old_runs.STOP_AFTER for row in rows()[-3:]] == [0, 2, 3]


def test_others_have_turns_while_tune_runs(call):
    script = "touch started; until [ -e go ]; do sleep 0.01; done; " + LOSS
    with launch(f"--rounds 6 {FILES}", script) as command:
        try:
            wait_for(Path("started").exists)
            tickets = [call("ask --state run.state")[0]["ticket"] for _ in range(2)]
            call("tell 1 -7 --state run.state")
            call("cancel 0 --state run.state")
        finally:
            Path("go").touch()
    assert (command.returncode, tickets) == (0, [1, 2])
    # The program's result for the cancelled trial is kept, as an added row.
    assert list(losses("run.state").items())[:2] == [(1, -7), (None, 4000)]
    assert list(losses("run.state"))[2:] == [3, 4, 5, 6, 7]
    assert tune(f"--rounds 7 {FILES}") == 0
    assert [int(row["round"]) for row in rows()] == [2, 3, 4, 5, 6, 7]
    assert [each["ticket"] for each in call("pending --state run.state")] == [2]


def test_a_logged_round_is_recovered_though_another_was_told_after_the_kill(call):
    assert tune(f"--rounds 3 {FILES}", "cp run.state before; " + LOSS) == 0
    os.replace("before", "run.state")
    call("ask --state run.state")
    call("tell 3 -7 --state run.state")
    assert tune(f"--rounds 5 {FILES}", "echo 1 # {a} {b}") == 0
    assert [row["round"] for row in rows()] == ["1", "2", "3", "5"]
    assert losses("run.state")[2] == float(rows()[2]["loss"]) != 1


# Each call is a process of its own, forked so that its time goes on the state and not on imports.
WORKER = """
import os, random, signal, sys, time, filelock
from bcofast.cli import main, state
seed, turns, patience = int(sys.argv[1]), int(sys.argv[2]), float(sys.argv[3])
chance = random.Random(seed)

def call(*words):
    source, sink = os.pipe()
    if not (child := os.fork()):
        os.dup2(sink, 1)
        status = main([words[0], "spec.toml", *words[1:]])
        sys.stdout.flush()
        os._exit(status)
    os.close(sink)
    if chance.random() < 0.5 and patience:
        time.sleep(chance.uniform(0, patience))
        os.kill(child, signal.SIGKILL)
    with open(source) as output:
        return output.read(), os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])

for turn in range(turns):
    if (asked := call("ask")[0]).endswith("\\n"):
        ticket, loss = asked.split()[1].rstrip(","), str(-1000 * seed - turn)
        print(ticket, loss, call("tell", ticket, loss)[1], sep=",")
"""


@pytest.mark.parametrize("patience", [0, 0.1])
def test_processes_lose_no_result_and_repeat_no_ticket(call, patience):
    call("ask")
    workers = [
        subprocess.Popen(
            [sys.executable, "-c", WORKER, str(seed), "6", str(patience)],
            stdout=subprocess.PIPE,
            text=True,
        )
        for seed in range(4)
    ]
    assert tune("--rounds 15") == 0
    lines = [line for worker in workers for line in worker.communicate()[0].splitlines()]
    assert [worker.returncode for worker in workers] == [0] * 4
    calls = [tuple(map(int, row)) for row in csv.reader(lines)]
    assert len({ticket for ticket, _, _ in calls}) == len(calls) >= (1 if patience else 24)
    kept, waiting = losses(), [each["ticket"] for each in call("pending")]
    for ticket, loss, status in calls:
        assert kept.get(ticket) == loss or (status == -signal.SIGKILL and ticket in waiting)
    assert sorted([*kept, *waiting]) == list(range(call("ask")[0]["ticket"]))


@pytest.mark.parametrize(("step", "is_kept"), [("fchmod", False), ("replace", True)])
def test_a_kill_in_the_middle_of_a_save_leaves_all_or_nothing(call, step, is_kept):
    call("ask")
    code = f"""import os, bcofast.cli
step = os.{step}
os.{step} = lambda *arguments: (step(*arguments), os.kill(os.getpid(), 9))
bcofast.cli.main()"""
    assert subprocess.call([sys.executable, "-c", code, "tell", "spec.toml", "0", "5"]) == -9
    call("tell 0 5", status=2 * is_kept)
    assert losses() == {0: 5}


def test_ask_and_tell_import_nothing_slow(call):
    call("ask")
    code = """import sys, bcofast.cli
assert not bcofast.cli.main(["ask", "spec.toml"])
assert not bcofast.cli.main(["tell", "spec.toml", "0", "1"])
print(*sys.modules)"""
    modules = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"scipy", "pandas", "tqdm", "matplotlib", "bcofast.reporting"} & set(modules)
