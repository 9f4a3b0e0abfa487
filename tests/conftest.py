"""Settings and fixtures for every test."""

import atexit
import os
import shutil
import tempfile
from pathlib import Path

import pytest
from hypothesis import settings

# Set on import, before JAX and matplotlib read them. Workers and subprocesses inherit both.
os.environ["MPLBACKEND"] = "Agg"
if "JAX_COMPILATION_CACHE_DIR" not in os.environ:
    os.environ["JAX_COMPILATION_CACHE_DIR"] = tempfile.mkdtemp(prefix="mechinterp-tests-")
    atexit.register(shutil.rmtree, os.environ["JAX_COMPILATION_CACHE_DIR"], ignore_errors=True)

settings.register_profile("repeatable", derandomize=True, deadline=None, database=None)
settings.load_profile("repeatable")


@pytest.fixture(autouse=True, scope="module")
def figure_formats(request):
    """A PDF doubles the cost of each figure, so only the tests of reporting write them."""
    with pytest.MonkeyPatch.context() as patch:
        if request.path.name != "test_reporting.py":
            patch.setattr("mechinterp.reporting.outputs._METADATA", {"png": {}})
        yield


@pytest.fixture(scope="session")
def reference_data() -> Path:
    """Other people's files, and the numbers measured on them, in a folder for each paper."""
    if not (root := os.environ.get("MECHINTERP_REFERENCE_DATA")):
        pytest.skip("MECHINTERP_REFERENCE_DATA is not set")
    return Path(root)


@pytest.fixture(scope="session")
def reference(reference_data) -> Path:
    """The Clock/Pizza authors' released weights."""
    return reference_data / "clock_pizza"
