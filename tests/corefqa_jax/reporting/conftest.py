import pytest

from tests import conftest


@pytest.fixture(scope="module")
def open_page(request, tmp_path_factory):
    """One browser serves a module, since these pages keep nothing beyond their own tab."""
    yield from conftest.open_page.__wrapped__(request, tmp_path_factory.mktemp("browser"))
