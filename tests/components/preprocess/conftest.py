import pytest

from filmgate.components.preprocess import stage


@pytest.fixture
def no_analysis(monkeypatch):
    """For tests of the index alone."""
    monkeypatch.setattr(stage, "_analyse_features", lambda *arguments: ([], []))
    monkeypatch.setattr(stage, "_analyse_fields", lambda *arguments: {})
