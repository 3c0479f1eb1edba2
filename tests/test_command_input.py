"""What `bcofast tune` reads: the spec, the command's placeholders, and a program's output."""

import contextlib
import json
import math
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st

import bcofast as bco
from bcofast.cli import measurement
from bcofast.cli.measurement import describe, measure
from bcofast.cli.programs import TAIL, Programs
from bcofast.cli.sources import NotFoundError, Output, read_source
from bcofast.cli.spec import read_spec
from bcofast.cli.template import Template

SPEC = """\
constraints = ["web + db <= 100"]
maximize = true

[parameters]
web = { type = "integer", low = 5, high = 90, step = 5, start = 30 }
db = { type = "integer", low = 5, high = 90, start = 30 }
timeout = { type = "real", low = 1, high = 1000, log = true, start = 100 }
policy = { type = "choice", values = ["lru", "größe"] }
mode = "fast"
"""


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig"])
@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
def test_a_spec_is_read(tmp_path, encoding, newline):
    (tmp_path / "spec.toml").write_text(SPEC, encoding=encoding, newline=newline)
    tuner = read_spec(tmp_path / "spec.toml").tuner()
    assert tuner.parameters == {
        "web": bco.Integer(5, 90, step=5, start=30),
        "db": bco.Integer(5, 90, start=30),
        "timeout": bco.Real(1, 1000, log=True, start=100),
        "policy": bco.Choice(["lru", "größe"]),
        "mode": "fast",
    }
    assert (tuner.constraints, tuner.maximize) == (("web + db <= 100",), True)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("maximize", "maximise", "unknown key 'maximise'.*maximize"),
        ("maximize = true", 'maximize = "false"', "maximize must be true or false"),
        ('mode = "fast"', "maximize = true", "above \\[parameters\\]"),
        ('["web + db <= 100"]', '"web + db <= 100"', "list of strings"),
        ("web + db", "web + bd", "bd"),
        ("high = 1000", "hi = 1000", "'timeout': unknown key 'hi'"),
        ("high = 1000,", "", "'timeout': it needs high"),
        ("high = 1000", "high = 0.5", "'timeout'"),
        ("high = 1000", 'high = "1,000"', "'timeout'"),
        ("log = true", 'log = "no"', "'timeout': log must be true or false"),
        ('"real"', '"float"', "'timeout': unknown type 'float'.*real"),
        ('type = "real",', "", "'timeout': it has no type"),
        ("timeout =", "net.timeout =", "needs quotes"),
        ('["lru", "größe"]', '"lru"', "'policy'"),
        ('"fast"', "[1, 2]", "'mode': a bare list"),
        ('"fast"', "2020-01-01", "mode"),
        ('"fast"', "fast", "not valid TOML.*line 9.*'mode = fast'"),
        ('mode = "fast"', 'limits = ["p99 <= 2"]', "above \\[parameters\\]"),
        ("maximize = true", 'limits = "p99 <= 2"', "limits must be a list of strings"),
        ("maximize = true", "rng = -1", "rng"),
        ("maximize = true", "measure = 3", "measure must be a table"),
        ("maximize = true", "measure.db = { clock = 'wall' }", "'db': a parameter"),
        ("maximize = true", "measure.loss = { clock = 'cpu' }", "the only clock"),
        ("maximize = true", "measure.loss = { regexp = 'a' }", "unknown key 'regexp'"),
        ("maximize = true", "measure.loss = { regex = 'a', json = 'a' }", "must be one of"),
        ("maximize = true", "measure.loss = { regex = '(' }", "not a regular expression"),
        ("maximize = true", "measure.loss = { regex = '(a)(b)' }", "has 2 groups"),
        ("maximize = true", f"measure.loss.regex = '{'a' * 1001}'", "1,000 characters"),
        ("maximize = true", "measure.loss = { json = 'a..b' }", "json must be a path"),
        ("maximize = true", "measure.loss = { json = 'a', stream = 2 }", "stream must be"),
        ("mode", "loss", "'loss': that name is kept"),
        (SPEC, "", "needs a \\[parameters\\] table"),
    ],
)
def test_a_fault_in_a_spec_is_named(tmp_path, old, new, message):
    (tmp_path / "spec.toml").write_text(SPEC.replace(old, new), encoding="utf-8")
    with pytest.raises(ValueError, match=f"spec.toml.*{message}"):
        read_spec(tmp_path / "spec.toml").tuner()


def test_another_encoding_is_refused(tmp_path):
    (tmp_path / "spec.toml").write_text(SPEC, encoding="cp1252")
    with pytest.raises(ValueError, match="save it as UTF-8"):
        read_spec(tmp_path / "spec.toml")


@pytest.mark.parametrize(
    ("word", "filled"),
    [
        ("--x={x},{x}", "--x=0.1,0.1"),
        ("{on} {max-n} {db.size}", "true 3 [1, 2]"),
        ('{"a": {"b": {x}}}', '{"a": {"b": 0.1}}'),
        ("BEGIN {print {x}}", "BEGIN {print 0.1}"),
        ("{} a{2,3} b{2} ${x} ${HOME}", "{} a{2,3} b{2} ${x} ${HOME}"),
        ("{{print}} {{x}}", "{print} {x}"),
        ("{text}", "{x} \\1 $(date)"),
    ],
)
def test_placeholders(word, filled):
    values = {"x": 0.1, "on": True, "max-n": 3, "db.size": [1, 2], "text": "{x} \\1 $(date)"}
    assert Template([word], values).fill(values) == [filled]


@given(st.floats(allow_nan=False, allow_infinity=False))
def test_a_program_gets_a_float_exactly(x):
    assert float(Template(["{x}"], ["x"]).fill({"x": x})[0]) == x


def finished(code):
    with Programs(timeout=60) as programs:
        programs.start(
            [sys.executable, "-Sc", f"import os, sys; w = sys.stdout.buffer.write; {code}"]
        )
        return programs.wait()


@pytest.mark.parametrize(
    ("code", "loss"),
    [
        (r"w(b'7\n -2.5e-1 \r\n\n  \n')", -0.25),
        (r"w(b'\xff\xfe\n3')", 3),
        (r"w(b'\xef\xbb\xbf3')", 3),
        (r"w(b'50%\r3\n')", 3),
        (r"w(b'12.5\n99\r100\r')", 12.5),
        (r"w(b'12.5\n\r99\r100')", 12.5),
        (r"w(b'12.5\r')", 12.5),
        (r"w(b'\x1b]0;title\x07\x1b[1;32m12.5\x1b(B\x1b[m\n\x1b[0m')", 12.5),
        (r"w(b'inf\n')", math.inf),
        (r"w(b'%d' % len(sys.stdin.read()))", 0),
        (r"sys.stderr.write('e' * 10**7); w(b'9' * 10**7 + b'\n3\n')", 3),
    ],
)
def test_the_last_line_is_the_loss(code, loss):
    run = finished(code)
    assert measure(run, {}, maximize=False) == (loss, {}, "")
    assert max(len(run.stdout), len(run.stderr)) <= TAIL


@pytest.mark.parametrize(
    ("code", "reason"),
    [
        ("print('loss: 0.3')", "one number, not 'loss: 0.3'"),
        ("print('0,3')", "one number, not '0,3'"),
        (r"w(b'99\r100\r')", "nothing on standard output"),
        ("print(1, 2)", "one number, not '1 2'"),
        ("print(1); print('done')", "one number, not 'done'"),
        ("print(1, file=sys.stderr)", "nothing on standard output"),
        ("print('x' + '0' * 10**6)", "too long"),
        ("print('nan')", "printed nan"),
        ("print('-inf')", "an unacceptable point is inf"),
        ("print(1); sys.exit(3)", "exit status 3"),
        ("print(1, flush=True); os.kill(os.getpid(), 9)", "signal 9"),
    ],
)
def test_anything_else_is_a_failure(code, reason):
    loss, _, failure = measure(finished(code), {}, maximize=False)
    assert math.isnan(loss)
    assert reason in failure


def test_a_description_ends_with_the_error():
    assert describe(finished("1 / 0")).endswith("ZeroDivisionError: division by zero")


def test_a_spec_has_every_option_of_a_tuner(tmp_path):
    (tmp_path / "spec.toml").write_text("""
limits = ["p99 <= 250"]
context = ["load"]
seeded = true
history = false
rng = 3
[parameters]
x = { type = "real", low = 0, high = inf, start = 5, max_step = 2 }
history = 10
""")
    tuner = read_spec(tmp_path / "spec.toml").tuner()
    parameters = {"x": bco.Real(0, math.inf, start=5, max_step=2), "history": 10}
    twin = bco.Tuner(parameters, limits=["p99 <= 250"], context=["load"], seeded=True, rng=3)
    for load in range(5):
        assert tuner.ask({"load": load}) == twin.ask({"load": load})
    assert tuner.limits == twin.limits
    with pytest.raises(RuntimeError, match="no history"):
        _ = tuner.history


PRETTY = json.dumps({"results": [{"mean": 1.5}, {"mean": 2.5}], "a.b": "7"}, indent=1)


@pytest.mark.parametrize(
    ("entry", "stdout", "expected"),
    [
        ({"regex": r"average = (\S+) ms"}, "average = 3 ms\naverage = -4e-2 ms\nend", -0.04),
        ({"regex": r"^\d+$"}, "a 1\r\n22\r\nb 3\r\n", 22),
        ({"regex": r"real (\S+)", "stream": "stderr"}, "real 1", 0.75),
        ({"json": "results.1.mean"}, PRETTY, 2.5),
        ({"json": "results[0].mean"}, f"[INFO] go\n[2024-01-01] {{\n{PRETTY}\ndone", 1.5),
        ({"json": ["a.b"]}, PRETTY, 7),
        ({"json": "p"}, '{"p": 1}\n{"p": 2}\n{"q": 3}', 2),
        ({"clock": "wall"}, "", 0.25),
        ({"regex": r"tps = (\S+)"}, "tps 3", "nothing on stdout matches"),
        ({"regex": r"tps = (\S+)"}, "tps = 1,234", "one number, not '1,234'"),
        ({"json": "results.2.mean"}, PRETTY, "no field results.2.mean"),
        ({"json": "results"}, PRETTY, "must be one number"),
        ({"json": "p"}, '{"p": true}', "one number, not 'true'"),
        ({"json": "p"}, '{"rows": [\n{"p": 1},\n{"p": 2', "no JSON"),
        ({"json": "p"}, "[" * 100_000, "no JSON"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_a_source_finds_its_number_or_says_why_not(entry, stdout, expected):
    source, output = read_source(entry), Output(stdout, "real 0.75", 0.25)
    if isinstance(expected, str):
        with pytest.raises(NotFoundError, match=expected):
            source.find(output)
    else:
        assert source.find(output) == expected


@given(st.text(r"ab.0[]()\\*+?{}|^$", max_size=8), st.text('ab01:,"{}[]\n -', max_size=30))
def test_any_source_on_any_output_gives_a_number_or_a_reason(text, stdout):
    for kind in "regex", "json":
        try:
            source = read_source({kind: text})
        except ValueError:
            continue
        with contextlib.suppress(NotFoundError):
            assert type(source.find(Output(stdout, "", 0))) is float


def test_a_regex_that_backtracks_for_ever_is_given_up(monkeypatch):
    monkeypatch.setattr(measurement, "SEARCH_SECONDS", 0.05)
    sources = {"loss": read_source({"regex": "(a+)+b"})}
    assert "took over" in measure(finished("print('a' * 200)"), sources, False).failure


def test_a_measurement_that_is_not_found_fails_the_round_unless_the_loss_is_infinite():
    sources = {"p99": read_source({"regex": "p99 (.*)"})}
    loss, _, failure = measure(finished("print(3)"), sources, False)
    assert (math.isnan(loss), failure[:12]) == (True, "p99: nothing")
    assert measure(finished("print('inf')"), sources, False).loss == math.inf


def test_a_state_in_place_of_the_spec_is_not_called_badly_encoded(tmp_path):
    path = tmp_path / "spec.state"
    bco.Tuner({"x": bco.Real(0, 1)}).save(path)
    with pytest.raises(ValueError, match="is not a spec; give the TOML file, and --state"):
        read_spec(path)
