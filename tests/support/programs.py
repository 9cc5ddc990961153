"""Programs that only the full tests need."""

import shutil

import pytest


def program(*names):
    if found := next(filter(None, map(shutil.which, names)), None):
        return found
    return pytest.skip(f"{names[0]} is not installed")
