"""Has the fixtures of ../conftest.py make daemons with the fake VM."""

import pytest

from harness import FakeDaemon


@pytest.fixture(scope="module")
def daemon_class():
    return FakeDaemon
