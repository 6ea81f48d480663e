"""Stages over shards in this process. tests/spark runs the same check on a cluster."""

import pytest

from tests.support.engines import check_stages


@pytest.mark.parametrize("shards", [1, 3])
def test_rows_reach_their_shards_in_the_order_sent(workspace, shards):
    workspace.configure("name: shop")
    check_stages(workspace.context(), shards)
