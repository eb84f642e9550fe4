"""These tests need a daemon at $SANDBOXD_SOCKET or $SANDBOXD_URL, configured as integration/python does it."""

import os
import sys
import time

import pytest

from sandboxd import Client, Sandbox


@pytest.fixture(scope="session")
def client():
    assert os.environ.get("SANDBOXD_SOCKET") or os.environ.get("SANDBOXD_URL")
    return Client()


@pytest.fixture(scope="session")
def sb(client):
    with Sandbox(client) as sandbox:
        yield sandbox


@pytest.fixture
def child_env():
    return {**os.environ, "PYTHONPATH": os.pathsep.join(sys.path)}


@pytest.fixture
def eventually():
    def wait(met):
        deadline = time.monotonic() + 60
        while not met():
            assert time.monotonic() < deadline
            time.sleep(0.02)

    return wait
