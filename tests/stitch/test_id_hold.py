"""The hold on a mass change of ids."""

import pytest

from seamline.errors import OnHoldError
from seamline.stitch.step import stitch
from tests.support.people import Crowd, Shop

CROWD = Crowd()
ROWS = [CROWD.person(id=f"r{number}") for number in range(1200)]
RENUMBERED = [row | {"id": f"new-{row['id']}"} for row in ROWS[:500]] + ROWS[500:]


@pytest.fixture
def shop(workspace):
    return Shop(workspace)


def test_retiring_over_a_third_is_held_and_undoing_it_is_not(shop, workspace):
    first = shop.stitch(ROWS)
    assert shop.stitch(RENUMBERED, code=1) == first
    assert "500 of 1,200 person ids (41.7%) would be retired" in shop.result.err
    assert "500 added, 0 changed, 500 removed" in shop.result.err
    workspace.seamline("accept", "identities")
    assert len(set(shop.stitch().values()) - set(first.values())) == 500
    assert shop.stitch(ROWS) == first


def test_both_engines_hold_the_same_change(engines, workspace):
    engines.stitch(ROWS)
    engines.load(RENUMBERED)
    with pytest.raises(OnHoldError, match="500 added, 0 changed, 500 removed"):
        stitch(engines.use(engines.cluster))
    workspace.seamline("accept", "identities")
    assert engines.stitch()["outcome"].counts["retired"] == 500


def test_a_rolling_window_and_a_small_project_are_not_held(shop):
    for start in (0, 30, 60):
        assert len(shop.stitch(ROWS[start : start + 120])) == 120
    shop.stitch(ROWS[60:159])
    assert len(shop.stitch(ROWS[200:299])) == 99


def test_a_shrunken_feed_is_accepted_once(shop, workspace):
    first = shop.stitch(ROWS)
    header, *lines = (workspace.root / f"drops/{shop.day}.csv").read_text().splitlines(keepends=True)
    workspace.write("drops/2025-01-03.csv", header + "".join(lines[:300]))
    workspace.run("2025-01-03", through="stitch", code=1)
    workspace.seamline("accept", "people")
    workspace.run("2025-01-03", through="stitch")
    assert len(shop.ids()) == 300
    workspace.seamline("undo", "2025-01-03.csv")
    workspace.run("2025-01-03", through="stitch")
    assert shop.ids() == first


@pytest.mark.parametrize("way_on", ["accept", "correct"])
def test_an_erasure_goes_past_the_hold_which_still_waits(shop, workspace, way_on):
    first = shop.stitch(ROWS)
    shop.stitch(RENUMBERED, code=1)
    workspace.seamline("forget", "--email", ROWS[-1]["email"], "--yes")
    assert first.pop(ROWS[-1]["id"]) not in shop.ids().values()
    shop.stitch(code=1)
    assert "would be retired" in shop.result.err
    if way_on == "accept":
        workspace.seamline("accept", "identities")
        shop.stitch()
        shop.stitch()
    else:
        assert shop.stitch(ROWS) == first
    assert workspace.context().lake.holds.all() == []


def test_erasing_most_people_raises_no_hold(workspace):
    workspace.configure("""
        name: shop
        couriers: {drops: {url: drops}}
        feeds:
          a: {courier: drops, files: a.csv, key: id, columns: {id: string, email: {tag: email}}}
          b: {courier: drops, files: b.csv, key: id, columns: {id: string, email: {tag: email}}}
          asks: {courier: drops, files: asks.csv, key: id, required: false, columns: {id: string, email: string}}
        privacy: {requests: {feed: asks, email: email}}
    """)
    lines = [f"{row['id']},{row['email']}\n" for row in ROWS]
    for name, own in (("a", lines[:80]), ("b", lines[80:160])):
        workspace.write(f"drops/{name}.csv", "id,email\n" + "".join(own))
    workspace.run("2025-01-01")
    workspace.write("drops/asks.csv", "id,email\n" + "".join(lines[:100]))
    workspace.run("2025-01-02")
    workspace.run("2025-01-03")
    assert len(workspace.rows("identities")) == 60
