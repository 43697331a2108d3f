import os

import pytest


@pytest.fixture
def llama_url():
    if "LLAMA_TEST_URL" not in os.environ:
        pytest.fail("Run `make test-local`, or set LLAMA_TEST_URL to a llama.cpp server.")
    return os.environ["LLAMA_TEST_URL"]
