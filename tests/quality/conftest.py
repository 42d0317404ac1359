from types import SimpleNamespace

import pytest

from tests.support.quality import FakeLlamaCpp, write_variant


@pytest.fixture
def llama(tmp_path, monkeypatch, home):
    fake = FakeLlamaCpp.write(tmp_path / "bin")
    monkeypatch.setenv("EDGE_TUNER_LLAMACPP", str(fake.server))
    return fake


@pytest.fixture
def files(tmp_path):
    """Three files of one model, in one folder."""
    folder = tmp_path / "models"
    return SimpleNamespace(
        f16=write_variant(folder, "F16"), q8=write_variant(folder, "Q8_0"), q4=write_variant(folder, "Q4_K_M")
    )
