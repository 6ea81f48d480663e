import pytest

"""Users, their devices, and the people that they are."""

MINUTE = 1 / 1440
GOOGLE = "https://www.google.com/"
ACCOUNTS = """
    feeds:
      accounts:
        courier: web
        files: accounts.csv
        key: id
        columns: {id: {tag: fk-user}, name: {tag: full-name}, born: {type: date, tag: birthdate}}
"""


def people(site):
    members = {}
    for table, key, person in site.rows("identities", "source_table", "record_key", "person_id"):
        members.setdefault(person, set()).add(key if table == "event_users" else f"{table}:{key}")
    return sorted(map(sorted, members.values()))


def test_users_are_stitched_with_their_latest_traits_and_join_other_tables_by_id(site):
    site.configure("traits: {mobileNumber: phone, gender: []}", ACCOUNTS)
    site.workspace.write("drops/accounts.csv", "id,name,born\n1,Ada Byron,1985-12-10\n2,Alan Turing,1972-06-23\n")
    site.identify("laptop", 2, "1", email="ada@new.example")
    site.identify("phone", 1, "1", email="ada@old.example", mobileNumber="415 555 0101")
    site.identify("tablet", 1, "3", name="Grace Hopper", birthday="1966-12-09T00:00:00Z")
    site.send("group", "tablet", 2, "3", traits={"name": "Acme Inc"})
    site.order("till", 3, 10, user="2")
    site.run()

    assert people(site) == [["1", "accounts:1"], ["2", "accounts:2"], ["3"]]
    assert site.rows("user_mapping", "userId", "anonymousId") == [
        ("1", "laptop"),
        ("1", "phone"),
        ("2", "till"),
        ("3", "tablet"),
    ]
    assert site.rows("customer_360", "full_name", "email", "phone") == [
        ("Ada Byron", "ada@new.example", "415 555 0101"),
        ("Alan Turing", None, None),
        ("Grace Hopper", None, None),
    ]


def test_a_chain_of_shared_devices_merges_nobody(site):
    ada = {"firstName": "Ada", "lastName": "Byron", "email": "ada@mail.example", "phone": "415 555 0101"}
    site.identify("home", 1, "ada", **ada)
    site.identify("home", 2, "bob", **ada | {"firstName": "Bob"})  # The device was not reset, and sends what it kept.
    site.identify("library", 3, "bob")
    site.identify("library", 4, "cy", email="cy@mail.example")
    site.identify("office", 5, "cy")
    site.identify("office", 6, None, **ada)
    site.run()

    assert people(site) == [["ada"], ["bob"], ["cy"]]
    assert site.rows("event_users", "userId", "first_name", "email") == [
        ("ada", "Ada", "ada@mail.example"),
        ("bob", "Bob", None),
        ("cy", None, "cy@mail.example"),
    ]
    assert set(site.rows("user_mapping", "anonymousId", "is_shared")) == {
        ("home", True),
        ("library", True),
        ("office", False),
    }


@pytest.mark.parametrize("day", [0, 5])
def test_what_another_user_typed_into_a_form_merges_nobody(site, day):
    ada = {"firstName": "Ada", "lastName": "Byron", "email": "ada@mail.example"}
    site.identify("phone", day, "ada", **ada)
    site.identify("home", 1, None, **ada)
    site.identify("home", 2, "bob", **ada | {"lastName": "King"})
    site.identify("office", 1, None, firstName="Ada", email="cy@mail.example")
    site.identify("office", 2, "cy", firstName="Ada", email="cy@mail.example")
    site.run()

    assert people(site) == [["ada"], ["bob"], ["cy"]]
    assert site.rows("event_users", "userId", "first_name", "last_name", "email") == [
        ("ada", "Ada", "Byron", "ada@mail.example"),
        ("bob", None, "King", None),
        ("cy", "Ada", None, "cy@mail.example"),
    ]


def test_a_shared_devices_visits_go_to_the_user_who_then_signs_in_or_to_nobody(site):
    owners = {site.page("home", 1, GOOGLE): "ada"}
    site.identify("home", 1 + MINUTE, "ada")
    site.run("2025-01-01")
    late = site.page("home", 2, GOOGLE)
    site.run("2025-01-02")
    assert dict(site.rows("touches", "messageId", "userId")) == owners | {late: "ada"}

    owners |= {late: None, site.page("home", 3, "https://t.co/"): "bob"}
    site.identify("home", 3 + MINUTE, "bob")
    owners[site.page("home", 3 + 2 * MINUTE, "https://bing.com/")] = None
    owners[site.page("home", 4, GOOGLE, user="ada")] = "ada"
    orders = {site.order("home", 5, 10, user="bob"): "social", site.order("home", 6, 10): "unattributed"}
    site.run("2025-01-03")
    assert dict(site.rows("touches", "messageId", "userId")) == owners
    assert dict(site.rows("attribution", "conversionId", "channel")) == orders


def test_placeholder_ids_join_nobody_and_are_reported(site):
    site.configure("ignore_ids: [Kiosk]")
    for number, placeholder in enumerate(["undefined", " NULL ", '"null"', "0", "[object Object]", "kiosk"] * 2):
        site.identify(f"device {number}", 1, placeholder, email=f"p{number}@mail.example")
        site.page(placeholder, 1, GOOGLE)
    site.identify("undefined", 2, "ada")
    site.order("undefined", 3, 10, user="ada")
    for number in range(11):
        site.identify(f"till {number}", 1, "store-12", email=f"buyer{number}@mail.example")
    for number in range(501):
        site.send("track", f"browser {number}", 1, "YOUR_USER_ID", event="Scrolled")
    said = site.run().err

    assert people(site) == [["ada"]]
    assert site.rows("user_mapping") == []
    assert site.rows("touches", "userId") == [(None,)] * 12
    assert site.rows("attribution", "userId", "channel") == [("ada", "unattributed")]
    assert "join nobody, are in 26 events" in said
    assert "2 user ids with over 500 devices or 10 emails" in said
    assert "store-12" not in said


def test_an_anonymous_id_that_many_users_send_is_reported_and_can_be_ignored(site):
    for number in range(51):
        site.identify("server", number, f"user {number}", gender="female")
    assert "1 anonymous id with over 50 users" in site.run().err
    assert len(people(site)) == 51

    site.configure("ignore_ids: server")
    site.run()
    assert site.rows("user_mapping") == []
    assert site.rows("event_users", "gender") == [("female",)] * 51
