"""When a statement is taken to have been made, if its row does not plainly say."""

import pytest

from tests.consent.conftest import IN, OUT

ANN, BOB, CY = "ann@lee.org", "bob@ray.org", "cy@fox.org"
PEOPLE = {"id": "fk-customer", "name": "full-name", "email": "email"}
ROWS = {ANN: f"1,Ann Lee,{ANN}", BOB: f"2,Bob Ray,{BOB}", CY: f"3,Cy Fox,{CY}"}
AT = "{type: datetime, tag: consent-dt}"
UNTICKED = f"{{tag: {IN}, means: {{no: nothing}}}}"


def test_a_box_that_was_ticked_before_the_first_export_is_not_dated_by_the_last_order(shop):
    shop.feed("web", PEOPLE | {"ok": IN, "changed": "{type: datetime}"}, "key: id, updated: changed")
    shop.feed("stops", {"id": "email", "since": f"{{type: datetime, tag: {OUT}}}"})
    stops = [f"{each},2024-06-01 10:00:00" for each in ROWS]
    assert shop.night(1, web=[f"{ROWS[ANN]},yes,2024-12-01 10:00:00"], stops=stops) == []
    old_and_new = [f"{ROWS[BOB]},yes,2024-12-01 10:00:00", f"{ROWS[CY]},yes,2025-01-01 10:00:00"]
    assert shop.night(2, web=old_and_new) == [CY]
    ticked_again = [f"{ROWS[ANN]},no,2025-01-02 10:00:00", f"{ROWS[ANN]},yes,2025-01-02 11:00:00"]
    assert shop.night(3, web=ticked_again) == [ANN, CY]


def test_the_first_file_to_have_a_column_holds_yeses_of_any_age(shop):
    shop.feed("web", PEOPLE | {"ok": f"{{tag: {IN}, may_be_absent: true}}"})
    shop.feed("stops", {"id": OUT})
    header, shop.headers["web"] = shop.headers["web"], "id,name,email"
    assert shop.night(1, web=ROWS.values(), stops=[ANN]) == []
    shop.headers["web"] = header
    assert shop.night(2, web=[f"{row},yes" for row in ROWS.values()]) == [BOB, CY]


@pytest.mark.parametrize("word", ["unsubscribed", "cleaned", "no"])
def test_a_no_that_still_has_the_time_of_its_yes_is_of_the_day_that_it_came(shop, word):
    shop.feed("web", PEOPLE | {"ok": UNTICKED, "at": AT}, "key: id, load: truncate")
    shop.feed("mailer", {"id": "email", "ok": IN, "at": AT})
    yes, no = ([f"{ROWS[ANN]},{said},2020-01-01 10:00:00"] for said in ("yes", word))
    assert shop.night(1, web=yes, mailer=[f"{ANN},yes,2024-01-01 10:00:00"]) == [ANN]
    assert shop.night(2, web=no) == []
    assert shop.night(4, web=no, mailer=[f"{ANN},yes,2025-01-03 10:00:00"]) == [ANN], "a repeat is not of a later day"


def test_an_unticked_box_comes_last_in_its_day_whatever_else_changed(shop):
    shop.settings = "consent: {opt_out_countries: unknown}"
    shop.feed("web", PEOPLE | {"phone": "phone", "ok": UNTICKED})
    shop.feed("mailer", {"id": "email", "ok": IN, "at": AT})
    assert shop.night(1, web=[f"{ROWS[ANN]},,yes", f"{ROWS[BOB]},,yes"]) == [ANN, BOB]
    unticked = [f"{ROWS[ANN]},206-555-7101,no", f"{ROWS[BOB]},,no"]
    assert shop.night(2, web=unticked, mailer=[f"{BOB},yes,2025-01-02 01:00:00"]) == []


def test_a_time_that_is_a_placeholder_or_cannot_be_read_favours_the_no(shop):
    shop.feed("web", PEOPLE | {"ok": IN, "at": AT})
    shop.feed("mailer", {"id": "email", "ok": IN, "at": "consent-dt"})
    web = [f"{ROWS[ANN]},yes,2024-01-01 10:00:00", f"{ROWS[BOB]},no,2024-01-01 10:00:00"]
    assert shop.night(1, web=web) == [ANN]
    mailer = [f"{ANN},no,1970-01-01T00:00:00Z", f"{BOB},yes,03/01/2020", f"{CY},yes,03/01/2020"]
    assert shop.night(2, mailer=mailer) == [CY]
    assert "`at` is not an ISO 8601 time in 2 rows" in shop.result.err


def test_an_emptied_cell_is_no_yes_and_filling_it_again_is_no_new_one(shop):
    shop.feed("till", PEOPLE)
    shop.feed("web", PEOPLE | {"op": "", "ok": f"{{tag: {IN}, may_be_absent: true}}"}, "key: id, delete: {op: D}")
    shop.feed("stops", {"id": OUT})
    assert shop.night(1, till=ROWS.values(), web=[f"{row},U,yes" for row in ROWS.values()]) == [ANN, BOB, CY]
    assert shop.night(2, web=[f"{row},U," for row in ROWS.values()], stops=[BOB]) == []
    assert shop.night(3, web=[f"{ROWS[ANN]},U,yes", f"{ROWS[BOB]},U,yes", "3,,,D,"]) == [ANN]
    shop.headers["web"] = "id,name,email,op"
    assert shop.night(4, web=[f"{ROWS[ANN]},U"]) == [ANN]


@pytest.mark.parametrize("key", ["id", "[id, name]"])
def test_an_unticked_box_in_a_rejected_row_is_a_no_only_after_a_yes(shop, key):
    shop.settings = "consent: {opt_out_countries: unknown}"
    shop.feed("web", PEOPLE | {"points": "{type: integer}", "ok": UNTICKED}, f"key: {key}, max_bad_rows: 100%")
    assert shop.night(1, web=[f"{ROWS[ANN]},1,yes", f"{ROWS[BOB]},1,no"]) == [ANN, BOB]
    assert shop.night(2, web=[f"{ROWS[ANN]},oops,no", f"{ROWS[BOB]},oops,no"]) == [BOB]
    assert "1 rejected row may opt out" in shop.result.err
