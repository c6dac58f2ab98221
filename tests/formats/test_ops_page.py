from docs.ops import PAGE, page


def test_the_page_of_ops_is_current():
    assert PAGE.read_text() == page(), "run python docs/ops.py"
