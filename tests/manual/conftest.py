from tests.live.conftest import network

__all__ = ["network"]
