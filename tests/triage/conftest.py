import pytest

from tests.triage.team import Team


@pytest.fixture
def team(api):
    return Team(api)


@pytest.fixture
def each_team(each_api):
    """On each database in turn."""
    return Team(each_api)
