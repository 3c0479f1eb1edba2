import signal

import pytest
from build_parts import build_parts
from hypothesis import settings

from bcofast.core import kernels

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.fixture(params=kernels.levels())
def level(request):
    """Forces each instruction set that this machine has."""
    before = kernels.level()
    kernels.use_level(request.param)
    yield request.param
    kernels.use_level(before)


@pytest.fixture
def interruptible():
    """A process started in the background ignores Ctrl-C, unless it is given the usual handler."""
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, before)


@pytest.fixture(scope="session")
def parts(tmp_path_factory):
    """The module that parts.pyx compiles to."""
    return build_parts(tmp_path_factory.mktemp("parts"))
