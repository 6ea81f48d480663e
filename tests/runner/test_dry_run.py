import pytest

from tests.support.feeds import DATED


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.fixture
def started(workspace):
    workspace.seamline("init", ".")
    workspace.run()
    return workspace


def test_a_dry_run_shows_what_a_change_would_do_and_publishes_nothing(started):
    with (started.root / "drops/customers.csv").open("a") as file:
        file.write("6,Ingrid,Novak,ingrid@inbox.example,,1990-01-05\n")
    started.write("sql/segments/young.sql", "SELECT person_id FROM customer_360 WHERE birthdate > DATE '1980-01-01'")
    before = contents(started.root)
    lines = started.run("2025-01-02", "--dry-run").out.splitlines()
    assert "customers: 5 → 6 rows, 1 new or changed" in lines
    assert "young: new, 2 rows" in lines
    assert "people: 3 → 4; 0 records would change id" in lines
    assert "export everyone: `customer_360` would hold 4 rows; 1 join and 0 leave" in lines
    assert contents(started.root) == before


def test_a_dry_run_tries_a_changed_type(started):
    started.configure(
        (started.root / "seamline.yaml").read_text().replace("customer_id: string", "customer_id: integer")
    )
    assert "as after `seamline reload customers`" in started.run("2025-01-01", "--dry-run").out
    assert started.rows("customers", "customer_id")[0] == ("1",)


def test_a_dry_run_goes_past_a_hold_and_says_so(feed):
    feed.configure(f"courier: office, files: {DATED}, load: truncate")
    feed.drop("2025-01-01.csv", "1,a")
    feed.drop("2025-01-02.csv")
    feed.run(1)
    out = feed.run(2, "--dry-run").out
    assert "items: would be held until accepted" in out
    assert "items: 1 → 0 rows" in out
    assert "Nothing is held" in feed.workspace.seamline("accept").out
