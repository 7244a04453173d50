"""The fault campaign, with one fault of each kind."""

import pytest

from benchmarks.faults.campaign import campaign
from benchmarks.faults.site import Site, can_mount
from tests.support.postgres_server import PostgresServer

# Each kind of fault also has a test of its own, in the folder of the feature that it strikes.
pytestmark = [pytest.mark.e2e, pytest.mark.repeat]


@pytest.mark.usefixtures("postgres_server")
def test_nothing_is_lost_doubled_or_stuck(tmp_path):
    with PostgresServer() as postgres, Site(tmp_path, postgres, start_timeout_s=60) as site:
        struck, found = campaign(site, seed=1, each=1, settle_s=1200)
    assert found.violations == []
    assert len(struck) == (15 if can_mount() else 14)
    assert found.counts["failures told in Slack"] > 0
