from tests.inspection.conftest import runtime

__all__ = ["runtime"]
