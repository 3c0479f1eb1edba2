"""A plain import is light, yet reaches everything. Each case needs a new process."""

import subprocess
import sys
from pathlib import Path
from pkgutil import iter_modules

import fixtures
import learners
import pytest
import shapes

import bcofast as bco

SUBMODULES = [module.name for module in iter_modules(bco.__path__) if module.name[0] != "_"]


def output_of(code, *arguments):
    return subprocess.check_output([sys.executable, "-c", code, *arguments], text=True).split()


def test_only_numpy_and_the_lower_layers_are_imported():
    code = "import sys, numpy; old = {*sys.modules}; import bcofast; print(*{*sys.modules} - old)"
    modules = [name.split(".") for name in output_of(code)]
    libraries = {name[0] for name in modules if "cython" not in name[0]} - sys.stdlib_module_names
    assert libraries <= {"bcofast", "numpy"}
    layers = {name[1] for name in modules if name[0] == "bcofast" and name[1:]} & {*SUBMODULES}
    families = "adaptive", "learners", "pseudo1d", "published"
    assert layers == {*families, "core", "estimation", "running", "sets", "storage", "theory"}


def test_every_name_is_listed_and_found():
    names = [*SUBMODULES, *bco.__all__]
    code = """import sys, bcofast
listed = dir(bcofast)
print(*(getattr(bcofast, name).__name__ for name in sys.argv[1:] if name in listed))"""
    assert [name.removeprefix("bcofast.") for name in output_of(code, *names)] == names


@pytest.mark.parametrize("kind", [*learners.KINDS, *shapes.KINDS])
def test_every_learner_and_set_is_exported(kind):
    for package in sys.modules[kind.__module__.rpartition(".")[0]], bco:
        assert kind.__name__ in package.__all__, f"export {kind.__name__} from {package.__file__}"


def test_every_compiled_module_has_a_stub():
    sources = Path(bco.__file__).parent.rglob("*.pyx")
    assert not [f"{path}: add a .pyi" for path in sources if not path.with_suffix(".pyi").exists()]


@pytest.mark.parametrize("name", ["Tunr", "__main__", "sets.box", ""])
def test_other_names_are_missing(name):
    with pytest.raises(AttributeError, match="module 'bcofast' has no attribute"):
        getattr(bco, name)


def test_load_knows_every_kind(tmp_path):
    bco.Tuner({"x": bco.Real(0, 1)}).save(tmp_path / "tuner")
    paths = [tmp_path / "tuner", *fixtures.CURRENT.glob("*.bco")]
    code = "import sys, bcofast; print(*(type(bcofast.load(p)).__name__ for p in sys.argv[1:]))"
    assert output_of(code, *paths) == [type(bco.load(path)).__name__ for path in paths]


def test_only_tune_needs_posix(tmp_path):
    code = """import os, shutil, signal, sys, numpy.random
sys.modules["fcntl"] = None
del os.fchmod, os.fchown, os.killpg, os.O_NOFOLLOW, signal.SIGHUP, signal.SIGCHLD
import bcofast as bco
main, learner = bco.cli.main, bco.Optimizer(bco.Simplex(2))
sys.platform, sys.stderr = "win32", sys.stdout
learner.save(sys.argv[1])
print(main(["tune", "spec.toml", "--", "program"]))"""
    path = tmp_path / "state"
    path.write_text("an older file")
    *message, status = output_of(code, path)
    assert (status, "WSL," in message) == ("2", True)
    assert (bco.load(path).rounds, list(tmp_path.iterdir())) == (0, [path])
