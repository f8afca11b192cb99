import pytest

from experiments import validation


@pytest.mark.slow
def test_blackjax_is_judged_as_an_outside_client(monkeypatch, capsys):
    outside = [case for case in validation.cases(quick=True) if case[0] is validation.blackjax_nuts]
    monkeypatch.setattr(validation, "cases", lambda quick: outside)
    assert validation.main(quick=True) == 0
    assert "1 of 1 passed" in capsys.readouterr().out
