"""What a test needs and the machine may lack. In CI that fails the test."""

import os
import shutil

import pytest


def give_up(reason):
    (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)


def program(name):
    return shutil.which(name) or give_up(f"{name} is not installed")
