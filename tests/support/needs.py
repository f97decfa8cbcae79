"""What a test needs and the machine may lack. In CI that fails the test."""

import os
import shutil

import pytest


def give_up(reason):
    (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)


def program(*names):
    """The first that is installed."""
    return next(filter(None, map(shutil.which, names)), None) or give_up(f"it needs {names[0]}")
