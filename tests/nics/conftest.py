import os

import pytest


@pytest.fixture(scope="session", autouse=True)
def system_programs():
    os.environ["PATH"] += ":/usr/sbin:/sbin"
