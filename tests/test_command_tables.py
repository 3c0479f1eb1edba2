"""`bcofast add` reads CSV as spreadsheets save it, and `report --csv` writes what it reads."""

import math
from pathlib import Path

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import bcofast as bco
from bcofast.cli import main
from bcofast.cli.values import readings

SPEC = """\
context = ["site"]
limits = ["p99 <= 250"]
[parameters]
pool_size = { type = "integer", low = 1, high = 2000 }
rate = { type = "real", low = 0, high = 1 }
flag = { type = "choice", values = ["-O2", "=größe", true, 0.5] }
mode = "fast"
"""
PLAIN = "pool_size,rate,flag,site,loss,p99\n1200,0.25,-O2,eu,-1234.5,200\n3000,0.125,true,,nan,\n"
COMMAS = (
    "pool_size;rate;flag;site;loss;p99\n1.200;0,25;-O2;eu;-1.234,5;200\n3000;0,125;TRUE;;NaN;\n"
)
NAMES = ["pool_size", "rate", "flag", "mode", "site", "loss", "p99"]
EXPECTED = [
    [1200, 0.25, "-O2", "fast", "eu", -1234.5, 200.0],
    [3000, 0.125, True, "fast", None, math.nan, math.nan],
]


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("spec.toml").write_text(SPEC, encoding="utf-8")


def add(text, *options):
    Path("past.csv").write_bytes(text if isinstance(text, bytes) else text.encode())
    return main(["add", "spec.toml", "past.csv", *options])


def kept(path="spec.state"):
    return [[row[name] for name in NAMES] for row in bco.load(path).history]


@pytest.mark.parametrize(
    "text",
    [
        PLAIN,
        COMMAS,
        "\ufeff" + PLAIN.replace("\n", "\r\n"),
        PLAIN.replace("\n", "\r"),
        PLAIN.replace(",", "\t"),
        PLAIN.replace(",", ", "),
        PLAIN.replace("pool_size,rate", "Pool Size, RATE ").replace("-O2", "-o2"),
        PLAIN.replace("\n", "\n,,,\n\n"),
        PLAIN.replace("\n", ",note\n"),
        PLAIN.replace("1200", '"1,200"').replace("-1234.5", "\u22121234.5"),
        PLAIN.replace("\n3000", "\n" + PLAIN.split()[0] + "\n3000"),
        'sep=;\n"Runs", of March;;\n\n' + COMMAS,
        COMMAS.replace("1.200", "1\u00a0200"),
    ],
)
def test_a_spreadsheets_forms_give_the_same_rows(text):
    assert add(text) == 0
    assert repr(kept()) == repr(EXPECTED)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (PLAIN.replace("0.125", "12%"), "line 3: rate: '12%' is not a number"),
        (PLAIN.replace("0.125", "0,125") + "1,0,5,true,eu,1,1", "line 4: it has 7 cells"),
        (PLAIN.replace("3000", "30.5"), "line 3: pool_size: '30.5' is not a whole number"),
        (PLAIN.replace("true", "-O3"), "line 3: flag: '-O3' is not one of"),
        (PLAIN.replace("nan", ""), "line 3: the loss is empty"),
        (PLAIN.replace("nan", "-inf"), "line 3: a loss of -inf"),
        (PLAIN.replace("3000", '"3000'), "line 3: bad quoting"),
        (PLAIN + "Total,,,,5", "line 4: pool_size"),
        (PLAIN.replace("loss", "cost"), "no column named 'loss'"),
        (PLAIN.replace("p99", "Loss"), "more than one column that could be 'loss'"),
        (PLAIN.split()[0], "no rows"),
        (PLAIN.encode("utf-16"), "not UTF-8"),
        ("pool_size;rate;flag;site;loss\n1;1;true;eu;1.234", "line 2: loss: '1.234' is ambiguous"),
        ('pool_size,rate,flag,site,loss\n1,1,true,eu,"1,234"', "--decimal comma"),
    ],
)
def test_a_row_that_cannot_be_read_is_named_and_nothing_is_added(capsys, text, message):
    assert add(PLAIN) == 0
    before = Path("spec.state").read_bytes()
    assert add(text) == 2
    assert message in capsys.readouterr().err
    assert Path("spec.state").read_bytes() == before


@pytest.mark.parametrize(("mark", "loss"), [("point", 1.234), ("comma", 1234)])
def test_an_option_settles_the_decimal_mark(mark, loss):
    assert add("pool_size;rate;flag;site;loss\n1;1;true;eu;1.234", "--decimal", mark) == 0
    assert bco.load("spec.state").history[0]["loss"] == loss


def test_what_is_written_stays_text_and_is_read_back():
    for ticket, site in enumerate(["=1+1", '"12"', '"true"', '"1,5"', "'x", "", "1.234"]):
        assert main(["ask", "spec.toml", "--context", f"site={site}"]) == 0
        assert main(["tell", "spec.toml", str(ticket), "-1.234", "--measured", "p99=inf"]) == 0
    assert add(PLAIN.replace("true", "=größe")) == 0
    assert main(["report", "spec.toml", "--csv", "all.csv"]) == 0
    text = Path("all.csv").read_text(encoding="utf-8")
    assert [text.count(f",{mark}") > 0 for mark in ("=", "-O", "'=", "'-O")] == [0, 0, 1, 1]
    assert main(["add", "spec.toml", "all.csv", "--state", "copy"]) == 0
    assert repr(kept("copy")) == repr(kept())


@given(st.floats(allow_nan=False))
def test_a_number_is_read_under_either_mark(x):
    for text in repr(x), f"{x:,}":
        assert readings(text)["point"] == x
        assert readings(text.translate(str.maketrans(".,", ",.")))["comma"] == x


@settings(max_examples=60, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.integers(0, len(PLAIN)), st.integers(0, 3), st.text(',;."\n\r\t\0 -e19', max_size=4))
def test_a_damaged_file_is_added_or_refused_whole(at, dropped, inserted):
    Path("spec.state").unlink(missing_ok=True)
    status = add(PLAIN[:at] + inserted + PLAIN[at + dropped :])
    assert (status, Path("spec.state").exists()) in [(0, True), (2, False)]
