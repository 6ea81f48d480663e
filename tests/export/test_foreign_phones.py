"""A hashed phone number is dialled from its row's country, whether or not that column is sent."""

import hashlib

import pytest

PROJECT = """
name: acme
country: HOME
couriers: {drops: {url: drops}}
feeds:
  shop:
    courier: drops
    files: "shop_{{day}}.csv"
    key: id
    columns: {id: string, mail: {tag: email}, tel: {tag: phone, type: KIND}, land: {tag: country}}
destinations: {crm: {url: out}}
exports:
  ads: {table: shop, destination: crm, path: "{{day}}.csv", columns: tel, hash: {tel: phone}, SETTINGS}
"""
# Each of the foreign ones could also be a number in the United States.
ROWS = ["a,a@mail.org,2079460000,GB", "b,b@mail.org,9820012345,India", "c,c@mail.org,2065550101,"]
BRITISH, INDIAN, AMERICAN = (
    hashlib.sha256(number).hexdigest() for number in (b"+442079460000", b"+919820012345", b"+12065550101")
)


def configure(workspace, settings="", kind="string", home="US"):
    workspace.configure(PROJECT.replace("SETTINGS", settings).replace("KIND", kind).replace("HOME", home))


def sent(workspace, day, *rows):
    workspace.write(f"drops/shop_2025-01-0{day}.csv", "\n".join(["id,mail,tel,land", *rows]))
    workspace.run(f"2025-01-0{day}")
    return (workspace.root / f"out/2025-01-0{day}.csv").read_text().splitlines()[1:]


@pytest.mark.parametrize("kind", ["string", "integer"])
def test_a_national_number_is_of_its_rows_country(workspace, kind):
    configure(workspace, kind=kind)
    assert sent(workspace, 1, *ROWS) == [BRITISH, INDIAN, AMERICAN]


def test_a_national_number_of_an_unknown_country_is_not_hashed(workspace):
    configure(workspace)
    rows = ["a,a@mail.org,2079460000,Albion", "b,b@mail.org,+919820012345,Albion", "c,c@mail.org,2065550101,n/a"]
    assert sent(workspace, 1, *rows) == ['""', INDIAN, AMERICAN]


@pytest.mark.parametrize("key", ["", "key: tel"])
def test_a_removal_has_the_hash_that_was_sent(workspace, key):
    configure(workspace, f"send: changes, {key}")
    sent(workspace, 1, *ROWS)
    workspace.seamline("forget", "--email", "a@mail.org", "--yes")
    assert sent(workspace, 2, "c,c@mail.org,2065550101,US") == [f"{BRITISH},removed"]
    assert sent(workspace, 3, "b,b@mail.org,,India")[0] == f"{INDIAN},removed"


def test_another_home_country_is_a_reason_to_deliver_again(workspace):
    configure(workspace)
    assert sent(workspace, 1, "a,a@mail.org,2079460000,") != [BRITISH]
    configure(workspace, home="GB")
    assert sent(workspace, 1, "a,a@mail.org,2079460000,") == [BRITISH]
