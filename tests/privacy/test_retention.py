"""Retention goes by each file's own day, whichever load its rows are in."""

from datetime import date, timedelta

import pytest

from tests.support.shop import HEADER, MINA, OTTO, ZELDA


@pytest.mark.parametrize("reloads", [0, 1, 2])
def test_old_files_and_values_go_after_a_reload_and_recent_ones_stay(shop, reloads):
    nights = {
        400: [ZELDA.replace("zelda.q@", "zq.old@"), "c7,Longinus,ago,,,,N1,false"],
        200: [ZELDA, OTTO],
        5: [OTTO.replace("otto@", "otto.b@"), MINA],
    }
    shop.configure(zip_type="integer")
    for age, rows in nights.items():
        day = date.today() - timedelta(days=age)
        shop.workspace.write(f"drops/customers_{day:%Y%m%d}.csv", "\n".join([HEADER, *rows, ""]))
        shop.workspace.run(str(day), through="load")
    for _ in range(reloads):
        shop.workspace.seamline("reload", "customers")
    shop.workspace.seamline("maintain")

    kept = {path.partition("/")[0] for path in shop.traces("zq.old@", "Longinus")}
    assert kept <= {"tables"}  # Old versions of the table stay for `old_versions`.
    assert len(list((shop.lake / "landed/customers").iterdir())) == 1
    assert shop.rows("id", "email")[1] == ("c2", "otto.b@mail.example")
    shop.workspace.seamline("undo", f"customers_{day:%Y%m%d}.csv")
    assert shop.rows("id", "email") == [("c1", "zelda.q@mail.example"), ("c2", "otto@mail.example")]
