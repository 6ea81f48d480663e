import pytest

from tests.lives.simulation import live


@pytest.mark.parametrize("seed", range(4))
def test_a_green_run_is_a_right_run(tmp_path, monkeypatch, seed):
    monkeypatch.setenv("SEAMLINE_PROJECT", str(tmp_path))
    assert live(tmp_path, seed, days=20)["green"] > 5
