from functools import cache

import pytest

from tests.features.cases import CASES, Case


@pytest.fixture(scope="session")
def load_case(data):
    return cache(lambda name: Case(data, name))


@pytest.fixture(params=CASES)
def case(request, load_case):
    return load_case(request.param)
