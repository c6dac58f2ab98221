import pytest

from tests.browser.driving import CHROMIUM, Jupyter, chromium, new_page


@pytest.fixture(scope="module")
def browser():
    if CHROMIUM is None:
        pytest.skip("no Chromium; apt-get install chromium")
    with chromium() as launched:
        yield launched


@pytest.fixture
def page(browser):
    """Fails its test if it asked for anything from another host, or if our code threw."""
    opened = new_page(browser, 1300, 1100)
    yield opened
    opened.context.close()
    assert opened.outside == []
    # Jupyter's own errors are not ours to fix.
    assert [error for error in opened.errors if "blob:" in error or "/static/" not in error] == []


@pytest.fixture(scope="module")
def jupyter(browser, tmp_path_factory):
    with Jupyter(tmp_path_factory.mktemp("notebooks")) as server:
        yield server
