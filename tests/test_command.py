"""`bcofast tune` from end to end, on small shell programs."""

import csv
import json
import os
import pty
import signal
import subprocess
import sys
import termios
import time
from pathlib import Path

import pytest

import bcofast as bco
from bcofast.cli import main
from bcofast.cli.loop import CHECKS, PATIENCE

SPEC = """\
constraints = ["a + b <= 100"]
[parameters]
a = { type = "integer", low = 0, high = 100, start = 20 }
b = { type = "integer", low = 0, high = 100, start = 20 }
"""
TIGHTER = SPEC.replace("<= 100", "<= 30").replace("start = 20", "start = 10")
LOSS = "echo $(( ({a} - 80) * ({a} - 80) + ({b} - 40) * ({b} - 40) ))"
FILES = "--log log.csv --state run.state"
# While the file "hang" exists, this and its child wait, and leave their ids in "pids".
HANG = "if [ -e hang ]; then sleep 60 & echo $$ $! >> pids; wait; fi; "

pytestmark = pytest.mark.usefixtures("interruptible")


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("spec.toml").write_text(SPEC)


def arguments(options, script):
    return ["tune", "spec.toml", "--seed", "0", *options.split(), "--", "sh", "-c", script]


def tune(options, script=LOSS):
    return main(arguments(options, script))


def launch(options, script=LOSS, **streams):
    return subprocess.Popen(
        [sys.executable, "-m", "bcofast", *arguments(options, script)], **streams
    )


def rows(path="log.csv"):
    with open(path, newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


def pids():
    return Path("pids").read_text().split() if Path("pids").exists() else []


def is_alive(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().split()[2] != "Z"
    except FileNotFoundError, ProcessLookupError:
        return False


def wait_for(condition):
    deadline = time.monotonic() + 30
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def assert_none_left():
    assert pids()
    wait_for(lambda: not any(map(is_alive, pids())))


@pytest.mark.parametrize("jobs", [1, 4])
def test_it_finds_the_constrained_optimum(capsys, jobs):
    assert tune(f"--rounds 100 --jobs {jobs} {FILES}") == 0
    out, err = capsys.readouterr()
    assert json.loads(out) == pytest.approx({"a": 70, "b": 30}, abs=2)
    assert json.loads(out) == bco.load("run.state").recommend()
    assert "%|" not in err
    assert [int(row["round"]) for row in rows()] == list(range(1, 101))
    for row in rows():
        a, b = int(row["a"]), int(row["b"])
        assert a + b <= 100
        assert float(row["loss"]) == (a - 80) ** 2 + (b - 40) ** 2


def test_it_maximises(capsys):
    Path("spec.toml").write_text("maximize = true\n" + SPEC)
    assert tune("--rounds 60", "echo $(( 2 * {a} - {b} ))") == 0
    assert json.loads(capsys.readouterr().out) == pytest.approx({"a": 100, "b": 0}, abs=2)


def test_jobs_run_at_once():
    barrier = "echo $$ >> pids; until [ $(wc -l < pids) -ge 3 ]; do sleep 0.01; done; "
    assert tune(f"--rounds 3 --jobs 3 --timeout 20 {FILES}", barrier + LOSS) == 0
    assert [row["failure"] for row in rows()] == [""] * 3


def test_a_terminal_gets_a_bar():
    screen, terminal = pty.openpty()
    termios.tcsetwinsize(terminal, (24, 80))
    assert launch("--rounds 3", stderr=terminal).wait(60) == 0
    assert b"3/3" in os.read(screen, 65_536)
    os.close(screen)
    os.close(terminal)


def test_the_programs_arguments_pass_as_they_are():
    script = 'printf "%s\\n" "$@" > seen; echo 1'
    words = ["--", "--rounds", "a b; $(date)", "{a}:{b}"]
    assert main([*arguments("--rounds 1", script), "sh", *words]) == 0
    assert Path("seen").read_text().splitlines() == [*words[:3], "20:20"]


@pytest.mark.parametrize(
    ("options", "script", "message"),
    [
        ("", "echo {a} {b} {bb}", "the command has {bb}, but the parameters are a, b"),
        ("", "echo {a}", "never uses the parameter 'b'"),
        ("--log nowhere/log.csv", LOSS, "no folder nowhere"),
        ("--log .", LOSS, "not a regular file"),
        ("--log same --state same", LOSS, "different files"),
        ("--log spec.toml", LOSS, "not the log of this run"),
        ("--state spec.toml", LOSS, "cannot load spec.toml"),
    ],
)
def test_a_mistake_is_refused_before_anything_runs(capsys, options, script, message):
    assert tune(options, "touch ran; " + script) == 2
    assert message in capsys.readouterr().err
    assert os.listdir() == ["spec.toml"]
    assert Path("spec.toml").read_text() == SPEC


def test_a_constraint_may_be_a_parameters_only_use():
    Path("spec.toml").write_text(SPEC.replace("<= 100", "== total") + "total = 40\n")
    assert tune("--rounds 3", "echo {a}") == 0


@pytest.mark.parametrize(
    ("program", "message"),
    [("./absent", "No such file"), ("crlf", "write ./crlf"), ("./crlf", "ends in CRLF")],
)
def test_a_program_that_cannot_start(capsys, program, message):
    Path("crlf").write_bytes(b"#!/bin/sh\r\necho 1\r\n")
    Path("crlf").chmod(0o755)
    assert main(["tune", "spec.toml", "--", program, "{a}", "{b}"]) == 1
    assert message in capsys.readouterr().err


@pytest.mark.parametrize("rounds", [2, 100])
def test_a_broken_program_stops_the_run_and_may_be_mended(capsys, rounds):
    assert tune(f"--rounds {rounds} {FILES}", "echo $$ >> pids; cat absent && " + LOSS) == 1
    out, err = capsys.readouterr()
    assert out == ""
    assert "cat: absent" in err
    assert len(pids()) == min(rounds, PATIENCE)
    assert tune(f"--rounds 2 {FILES}") == 0
    assert [row["failure"] for row in rows()] == ["", ""]


def test_failing_at_some_values_does_not_stop_it():
    assert tune(f"--rounds 40 {FILES}", "[ $(( {a} % 5 )) != 0 ] && " + LOSS) == 0
    assert len(rows()) == 40
    assert rows()[0]["failure"] == "exit status 1"
    assert all((row["loss"] == "nan") == (int(row["a"]) % 5 == 0) for row in rows())


def test_quick_failures_do_not_outrun_a_slow_success(capsys):
    slow = f"until [ $(wc -l < log.csv) -gt {PATIENCE} ]; do sleep 0.01; done; "
    assert tune(f"--rounds 20 --jobs 2 {FILES}", "mkdir first || exit; " + slow + LOSS) == 0
    assert len(rows()) == 20
    assert "check the recommendation" in capsys.readouterr().err


def test_a_run_with_no_acceptable_point_is_no_success(capsys):
    for _ in range(2):
        assert tune("--rounds 5", "echo inf # {a} {b}") == 1
    assert capsys.readouterr().out == ""


def test_a_timeout_kills_the_group_even_if_it_ignores_sigterm(capsys):
    Path("hang").touch()
    assert tune("--rounds 1 --timeout 0.5", "trap '' TERM; " + HANG + LOSS) == 1
    assert "timed out" in capsys.readouterr().err
    assert_none_left()


def test_a_child_may_finish_the_output_but_not_linger():
    script = "sleep 60 & echo $! > pids; echo 1; (sleep 0.05; echo {a}{b}) &"
    assert tune(f"--rounds 1 {FILES}", script) == 0
    assert rows()[0]["loss"] == "2020.0"
    assert_none_left()


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_ends_every_child_and_the_open_trials_are_rerun(capsys, number):
    Path("hang").touch()
    options = "--rounds 3 --jobs 3 --log log.csv"
    with launch(options, HANG + LOSS) as command:
        wait_for(lambda: len(pids()) == 6)
        refused = tune(options, HANG + LOSS)
        command.send_signal(number)
    assert command.returncode == 128 + number
    assert refused == 2
    assert "in use by another running command" in capsys.readouterr().err
    assert_none_left()
    (state,) = Path().glob("spec.*.state")
    trials = [(t.params["a"], t.params["b"]) for t in bco.load(state).open_trials]
    Path("hang").unlink()
    assert tune("--rounds 3 --log log.csv", HANG + LOSS) == 0
    assert [(int(row["a"]), int(row["b"])) for row in rows()] == trials


def assert_as_if_uninterrupted(rounds):
    assert tune(f"--rounds {rounds} {FILES}") == 0
    assert tune(f"--rounds {rounds} --log whole.csv --state whole.state") == 0
    assert Path("log.csv").read_bytes() == Path("whole.csv").read_bytes()
    assert len(rows()) == rounds


def test_it_resumes_after_a_kill():
    script = "[ $(wc -l < log.csv) = 8 ] && kill -9 $PPID; " + LOSS
    assert launch(f"--rounds 20 {FILES}", script).wait(60) == -signal.SIGKILL
    assert len(rows()) == 7
    assert_as_if_uninterrupted(20)


@pytest.mark.parametrize("lost_bytes", [0, 1, 2, 4, 12])
def test_it_resumes_from_between_the_log_and_the_state(lost_bytes):
    assert tune(f"--rounds 8 {FILES}", "cp run.state before; " + LOSS) == 0
    os.replace("before", "run.state")
    os.truncate("log.csv", os.path.getsize("log.csv") - lost_bytes)
    assert_as_if_uninterrupted(20)


def test_rounds_are_a_total_and_another_command_is_another_run():
    counted = "echo $$ >> pids; " + LOSS
    for rounds, script, runs in [(3, "", 3), (3, "", 3), (2, "", 3), (5, "", 5), (2, " ", 7)]:
        assert tune(f"--rounds {rounds}", counted + script) == 0
        assert len(pids()) == runs


def test_the_state_grows_only_by_its_observations():
    sizes = []
    for rounds in (20, 200):
        assert tune(f"--rounds {rounds} {FILES}") == 0
        sizes.append(os.path.getsize("run.state"))
    # The learner keeps the values and the loss. The history adds a ticket, a time and a duration.
    numbers = 2 * (len(bco.load("run.state").parameters) + 1) + 3
    cells = bco.load("run.state")._learner._state()["cells"]["table"]["rows"].size
    assert sizes[1] < sizes[0] + 8 * (180 * numbers + cells) + 100


@pytest.mark.parametrize(
    ("spec", "options", "message"),
    [
        (SPEC.replace("<= 100", "<= -1"), FILES, "spec.toml: "),
        ("context = ['load']\n" + SPEC, FILES + " --context load=1", "differs in context"),
        ("maximize = true\n" + SPEC, FILES, "differs in maximize"),
        (SPEC, "--log log.csv --state new.state", "ends at round 3, and this run has done 0"),
    ],
)
def test_another_runs_files_are_refused_and_kept(capsys, spec, options, message):
    assert tune(f"--rounds 3 {FILES}") == 0
    Path("spec.toml").write_text(spec)
    before = {path: path.read_bytes() for path in Path().iterdir()}
    assert tune(f"--rounds 6 {options}") == 2
    assert message in capsys.readouterr().err
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


def test_a_log_may_begin_late():
    for options in ["--rounds 2 --state run.state", f"--rounds 3 {FILES}", f"--rounds 4 {FILES}"]:
        assert tune(options) == 0
    assert [row["round"] for row in rows()] == ["3", "4"]


def test_text_stays_text_in_a_spreadsheet():
    spec = '[parameters]\n"=x" = "=1+1"\nround = -2\nflag = "-O2"\nnote = "é,\\n\\""\n'
    Path("spec.toml").write_text(spec + 'z = {type="real", low=-2, high=-1}', encoding="utf-8")
    for rounds in (1, 2):
        words = arguments(f"--rounds {rounds} {FILES}", "echo {z}")
        assert main([*words, "{=x}{round}{flag}{note}"]) == 0
    row = rows()[1]
    assert float(row.pop("z")) == float(row.pop("loss")) < 0
    expected = {"'=x": "'=1+1", "round": "-2", "flag": "'-O2", "note": 'é,\n"'}
    assert row == {"round_": "2", **expected, "failure": ""}


@pytest.mark.parametrize("failure", ["exit 3", "echo inf; exit"])
def test_a_program_that_breaks_for_good_stops_the_run_and_keeps_the_rounds(capsys, failure):
    script = f"echo {{a}},{{b}} >> pids; if [ -e used ]; then {failure}; fi; touch used; " + LOSS
    assert tune(f"--rounds 200 {FILES}", script) == 1
    out, err = capsys.readouterr()
    assert (out, "seems broken" in err) == ("", True)
    assert pids()[1 + PATIENCE :] == ["20,20"] * CHECKS
    assert len(rows()) == bco.load("run.state").rounds == 1 + PATIENCE
    assert tune(f"--rounds 200 {FILES}", script) == 1
    assert tune(f"--rounds 15 {FILES}") == 0
    assert len(rows()) == 15


def test_a_long_run_of_failures_goes_on_while_known_values_work():
    script = "echo $$ >> pids; n=$(wc -l < pids); [ $n = 1 -o $n -gt 11 ] && " + LOSS
    assert tune(f"--rounds 20 {FILES}", script) == 0
    assert (len(rows()), len(pids())) == (20, 21)


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux lists a session's processes")
def test_a_timeout_ends_children_in_other_process_groups():
    script = "timeout 60 sh -c 'echo $$ $PPID > pids; exec sleep 60'; " + LOSS
    assert tune("--rounds 1 --timeout 0.5", script) == 1
    assert_none_left()


def test_a_changed_spec_is_followed_and_the_log_gains_columns(capsys):
    assert tune(f"--rounds 5 {FILES}") == 0
    before = rows()
    Path("spec.toml").write_text(TIGHTER + "c = 7\n")
    for rounds in 8, 10:
        assert tune(f"--rounds {rounds} {FILES}", LOSS + " # {c}") == 0
    err = capsys.readouterr().err
    assert err.count("the parameter c is new") == err.count("'a + b <= 30' is new") == 1
    assert rows()[:5] == [row | {"c": ""} for row in before]
    assert [(int(r["a"]) + int(r["b"]) <= 30, r["c"]) for r in rows()[5:]] == [(True, "7")] * 5
    assert len(bco.load("run.state").history) == 10


def test_an_open_trial_that_the_new_spec_forbids_is_not_run():
    assert launch(f"--rounds 2 {FILES}", "kill -9 $PPID; " + LOSS).wait(60) == -signal.SIGKILL
    Path("spec.toml").write_text(TIGHTER)
    assert tune(f"--rounds 2 {FILES}") == 0
    assert [int(row["a"]) + int(row["b"]) <= 30 for row in rows()] == [True] * 2


MEASURES = """
[measure]
loss = { regex = 'cost (\\S+)' }
p99 = { json = "latency.p99" }
seconds = { clock = "wall" }
"""


def test_contexts_seeds_and_measurements_reach_the_log_and_the_state():
    top = 'limits = ["p99 <= 250"]\ncontext = ["load", "site"]\n'
    Path("spec.toml").write_text(top + SPEC + MEASURES)
    Path("load").write_text('echo $$ >> pids; echo "{\\"load\\": $(wc -l < pids)}"')
    script = """sleep 0.02; echo cost -{a}{load}; echo '{"latency": {"p99": {b}.{seed}1}}'"""
    words = arguments(f"--rounds 6 --context site=eu {FILES}", script)
    assert main([*words[:2], "--context-command", "sh load", *words[2:]]) == 0
    assert main(["report", "spec.toml", "--state", "run.state", "--csv", "all.csv"]) == 0
    for load, (logged, kept) in enumerate(zip(rows(), rows("all.csv"), strict=True), 1):
        assert (float(logged["load"]), logged["site"]) == (load, "eu")
        assert float(logged["loss"]) == float(f"-{logged['a']}{load}")
        assert float(logged["p99"]) == float(f"{logged['b']}.{logged['seed']}1")
        assert float(logged["seconds"]) == float(kept["duration"]) >= 0.02
        assert [name for name in logged if logged[name] != kept.get(name)] == ["round", "failure"]
    assert load == 6


@pytest.mark.parametrize(
    ("top", "options", "status", "message"),
    [
        ('limits = ["p99 <= 2"]', "", 2, "does not say where to find it"),
        ("seeded = true", "", 2, "never uses {seed}"),
        ('context = ["load"]', "", 2, "give --context load=VALUE"),
        ('context = ["load"]', "--context lode=1", 2, "the spec has load"),
        ('context = ["load"]', "--context-command true", 1, "must print a JSON object"),
        ("", "--context-command true", 2, "needs a line such as"),
    ],
)
def test_a_command_that_does_not_fit_the_spec(capsys, top, options, status, message):
    Path("spec.toml").write_text(f"{top}\n{SPEC}")
    assert tune(options, "touch ran; " + LOSS) == status
    assert message in capsys.readouterr().err
    assert not Path("ran").exists()


@pytest.mark.parametrize("name", ["ticket", "seed", "time", "duration", "limits"])
def test_a_parameter_may_have_any_name_that_the_first_release_allowed(capsys, name):
    Path("spec.toml").write_text(f"{SPEC}{name} = 5\n")
    assert tune(f"--rounds 2 {FILES}", f"echo {{{name}}} # {{a}} {{b}}") == 0
    assert json.loads(capsys.readouterr().out)[name] == 5
    assert [(row[name], row["loss"]) for row in rows()] == [("5", "5.0")] * 2


def test_a_confirmation_follows_the_tuning_and_is_not_repeated(capsys):
    for _ in range(2):
        assert tune(f"--rounds 40 --confirm 6 {FILES}") == 0
        out, err = capsys.readouterr()
        best = json.loads(out)
        played = sorted((int(row["a"]), int(row["b"])) for row in rows()[40:])
        assert played == [(20, 20)] * 3 + [(best["a"], best["b"])] * 3
        assert str(bco.load("run.state").report()) in err


def test_a_tolerance_ends_the_run_early_and_for_good():
    assert tune(f"--rounds 300 --tolerance 500 {FILES}") == 0
    played = len(rows())
    assert played < 300
    assert bco.load("run.state").report().remaining < 500
    assert tune(f"--rounds 300 --tolerance 500 {FILES}") == 0
    assert len(rows()) == played


def test_what_a_library_prints_stays_off_standard_output():
    code = """import ctypes, sys, bcofast as bco
recommend = bco.Tuner.recommend
def noisy(*arguments):
    print("from Python"); ctypes.CDLL(None).puts(b"from C")
    return recommend(*arguments)
bco.Tuner.recommend = noisy
sys.exit(bco.cli.main())"""
    buffered = {name: text for name, text in os.environ.items() if name != "PYTHONUNBUFFERED"}
    words = [sys.executable, "-c", code, *arguments("--rounds 1", LOSS)]
    done = subprocess.run(words, capture_output=True, text=True, check=True, env=buffered)
    assert done.stdout == '{"a": 20, "b": 20}\n'
    assert {"from C", "from Python"} <= set(done.stderr.splitlines())
