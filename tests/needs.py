"""For tests that need real data or a download."""

import os

import pytest


def missing(reason):
    """Skip the test. In CI, which has all that the tests need, fail it."""
    if os.environ.get("CI", "").lower() == "true":
        pytest.fail(f"CI may not skip this test: {reason}", pytrace=False)
    pytest.skip(reason)
