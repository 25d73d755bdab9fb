import pytest

from tests.support.kernels import in_plain_python


@pytest.fixture
def plain(monkeypatch):
    """The kernels run as the Python that they are written in, so nothing is compiled."""
    with in_plain_python(monkeypatch):
        yield
