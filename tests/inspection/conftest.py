import warnings

import pytest


@pytest.fixture(autouse=True)
def allow_rough_surrogates():
    """The fits are too short for a good one, and only a search needs that."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".*few rows will be explained")
        yield
