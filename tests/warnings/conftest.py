from tests.rollout.conftest import seed

__all__ = ["seed"]
