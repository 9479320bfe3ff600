import pytest

from rota.cli import main

Capture = pytest.CaptureFixture[str]


def test_next(capsys: Capture) -> None:
    assert main(["next", "30 9 * * 1-5", "--after", "2024-03-01T12:00", "--count", "2"]) == 0
    assert capsys.readouterr().out.split() == ["2024-03-04T09:30", "2024-03-05T09:30"]


def test_due(capsys: Capture) -> None:
    assert main(["due", "2024-03-01", "10"]) == 0
    assert capsys.readouterr().out == "2024-03-15\n"


def test_seconds(capsys: Capture) -> None:
    assert main(["seconds", "1h30m"]) == 0
    assert capsys.readouterr().out == "5400\n"


@pytest.mark.parametrize("argv", [["next", "often"], ["seconds", "3y"]])
def test_errors_go_to_stderr(capsys: Capture, argv: list[str]) -> None:
    assert main(argv) == 1
    assert capsys.readouterr().err.startswith("rota: ")
