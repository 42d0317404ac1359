import gc
import os
from pathlib import Path
from types import SimpleNamespace

import pynvml
import pytest
import trustme
from hypothesis import HealthCheck, settings

from edge_tuner.app.machines.askers import Askers, ask_with
from edge_tuner.app.machines.pool import close_machines
from edge_tuner.schema.units import GIB
from tests.support.dead_end import DeadEnd
from tests.support.in_process import unloaded_hub_library
from tests.support.isolation import isolate_from_user
from tests.support.servers import ScriptedEngine

os.environ.setdefault("QT_QPA_PLATFORM", "offscreen")
settings.register_profile(
    "quick",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=150,
    suppress_health_check=[HealthCheck.function_scoped_fixture, HealthCheck.too_slow],
)
settings.load_profile("quick")

pytest_plugins = ["tests.support.hosts", "tests.support.ssh"]

SHARED = Path(__file__).resolve().parents[2] / "shared"


def pytest_addoption(parser):
    parser.addoption("--engines", action="store_true", help="also run the tests that start real engines")


def pytest_collection_modifyitems(config, items):
    """With --engines nothing is skipped: a missing engine fails its tests."""
    if not config.getoption("--engines"):
        for item in items:
            if item.get_closest_marker("engines"):
                item.add_marker(pytest.mark.skip(reason="needs scripts/test --engines"))


def pytest_collection_finish():
    """Spares the collector from walking the modules and the thousands of tests again and again."""
    gc.freeze()
    gc.set_threshold(20_000)


@pytest.fixture(autouse=True)
def home(request, tmp_path, tmp_path_factory, monkeypatch):
    """Keeps each test away from the user's settings, runs, engines and models."""
    isolate_from_user(monkeypatch, tmp_path, tmp_path_factory.mktemp("ollama-models"))
    if not request.node.get_closest_marker("engines"):
        monkeypatch.setenv("HF_HUB_CACHE", str(tmp_path / "hub-cache"))
        monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    with unloaded_hub_library():
        yield tmp_path / "home"
    close_machines()
    ask_with(Askers())


@pytest.fixture(scope="session")
def dead_end():
    with DeadEnd() as proxy:
        yield proxy


@pytest.fixture(scope="session")
def one_authority(tmp_path_factory):
    """A file that stands in for the system's authorities, which every HTTP library is slow to load."""
    path = tmp_path_factory.mktemp("authority") / "authority.pem"
    trustme.CA().cert_pem.write_to_path(path)
    return path


@pytest.fixture(autouse=True)
def no_outside(request, tmp_path, monkeypatch, dead_end, one_authority):
    """Installers find no publisher. Only tests of real engines may download, from hosts they name."""
    for variable in ("EDGE_TUNER_GITHUB_API", "EDGE_TUNER_CONDA_FORGE", "UV_DEFAULT_INDEX"):
        monkeypatch.setenv(variable, (tmp_path / "missing").as_uri())
    monkeypatch.setenv("UV_OFFLINE", "1")  # it has an index of its own for PyTorch
    if not request.node.get_closest_marker("engines"):
        monkeypatch.setenv("SSL_CERT_FILE", str(one_authority))
        for variable, value in dead_end.variables().items():
            monkeypatch.setenv(variable, value)
    yield
    assert not dead_end.take(), "the test tried to reach another host"


@pytest.fixture
def shared():
    """Returns the folder of reference data beside the checkout. Without one, the test is skipped."""
    if not SHARED.is_dir():
        pytest.skip("the reference data is not beside this checkout")
    return SHARED


@pytest.fixture
def server():
    with ScriptedEngine() as engine:
        yield engine


@pytest.fixture
def nvml(monkeypatch):
    """A synthetic NVML. A call whose answer is deleted fails."""
    answers = {
        "nvmlInit": None,
        "nvmlShutdown": None,
        "nvmlDeviceGetCount": 1,
        "nvmlDeviceGetHandleByIndex": "handle",
        "nvmlDeviceGetName": "Tesla T4",
        "nvmlDeviceGetMemoryInfo": SimpleNamespace(total=16 * GIB, free=15 * GIB),
        "nvmlDeviceGetCudaComputeCapability": (7, 5),
        "nvmlDeviceGetUtilizationRates": SimpleNamespace(gpu=40),
        "nvmlDeviceGetTemperature": 55,
        "nvmlDeviceGetPowerUsage": 30_000,
        "nvmlDeviceGetCurrentClocksThrottleReasons": 0x1,
    }

    def answer(name):
        if name not in answers:
            raise pynvml.NVMLError(pynvml.NVML_ERROR_NOT_SUPPORTED)
        return answers[name]

    for name in answers:
        monkeypatch.setattr(pynvml, name, lambda *_, name=name: answer(name))
    return answers
