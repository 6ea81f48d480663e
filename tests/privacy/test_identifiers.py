"""Erasure takes the person whom an identifier means, in any spelling, and nobody whose own only looks like it."""

import pytest

from tests.support.shop import MINA, OTTO, ZELDA, feed

MAINE = "c5,Mary,Maine,mary@mail.example,+1 207 946 0958,1 Pine Street,04101,false"
LONDON = "c6,Dee,Marsh,dee@mail.example,{},2 Mill Lane,N1 9GU,false"
ORDERS = feed("orders", "id: string, customer: {tag: fk-customer}, phone: string")


def orders(shop, day, *rows):
    shop.drop(day, *rows, header="id,customer,phone", feed="orders")


def test_a_foreign_number_is_not_the_local_one_with_its_last_digits(shop):
    shop.run(1, MAINE, OTTO)
    assert "Nobody in the lake matches" in shop.forget("--phone", "+44 20 7946 0958").out
    shop.run(2, MAINE, LONDON.format("0044 20 7946 0958"))
    assert shop.rows("id", "phone") == [("c2", "212-555-0177"), ("c5", "+1 207 946 0958")]


@pytest.mark.parametrize("written", ["020 7946 0958", "442079460958"])
def test_a_foreign_number_without_its_country_is_found_where_it_can_be_no_local_one(shop, written):
    shop.run(1, MAINE, LONDON.format(written))
    shop.forget("--phone", "+44 20 7946 0958")
    assert shop.keys == ["c5"]


def test_a_foreign_customers_rows_go_however_they_write_her_number(shop):
    shop.configure(feeds=ORDERS)
    orders(shop, 1, "o1,,020 7946 0958", "o2,,207 946 0958")
    shop.run(1, LONDON.format("+44 20 7946 0958"))
    shop.forget("--email", "dee@mail.example")
    assert shop.rows("id", table="orders") == [("o2",)]


@pytest.mark.parametrize("number", ["415-555-0142", "415-555-0199"])
def test_either_number_in_a_cell_finds_her(shop, number):
    shop.run(1, ZELDA.replace("415-555-0142", "415-555-0142 or 415-555-0199"), OTTO)
    shop.forget("--phone", number)
    assert shop.keys == ["c2"]


def test_a_request_for_a_number_that_lacks_its_country_is_refused(shop):
    shop.run(1, MAINE, LONDON.format("+44 20 7946 0958"))
    assert "it may need its +" in shop.forget("--phone", "020 7946 0958", code=1).err
    assert shop.keys == ["c5", "c6"]


@pytest.mark.parametrize(
    ("erased", "again"), [("Frau Anna", "Anna"), ("Анна", "Anna"), ("Mary Ann", "Mary"), ("Pani Halina", "Halina")]
)
def test_she_stays_out_without_her_title_or_in_another_script(shop, erased, again):
    shop.run(1, ZELDA.replace("Zelda", erased), OTTO)
    shop.forget("--email", "zelda.q@mail.example")
    shop.run(2, ZELDA.replace("c1,Zelda", f"c9,{again}"))
    assert shop.keys == ["c2"]


@pytest.mark.parametrize(("hers", "his"), [("0035000AbCdE", "0035000AbCde"), ("00350000000A", "00350000000a")])
def test_a_key_that_differs_only_in_case_is_another_persons(shop, hers, his):
    shop.configure(feeds=ORDERS)
    orders(shop, 1, f"o1,{hers},", f"o2,{his},")
    shop.run(1, ZELDA.replace("c1", hers), OTTO.replace("c2", his))
    shop.forget("--email", "zelda.q@mail.example")
    orders(shop, 2, f"o3,{hers},", f"o4,{his},")
    shop.run(2)
    assert (shop.keys, shop.rows("id", table="orders")) == ([his], [("o2",), ("o4",)])


def test_a_later_customer_whose_key_differs_only_in_case_loads(shop):
    shop.configure(feeds=ORDERS)
    shop.run(1, ZELDA.replace("c1", "0035000AbCdE"))
    shop.forget("--email", "zelda.q@mail.example")
    orders(shop, 2, "o1,0035000AbCdE,", "o2,0035000AbCde,", "o3,0035000ABCDE,")
    shop.run(2, OTTO.replace("c2", "0035000AbCde"))
    assert (shop.keys, shop.rows("id", table="orders")) == (["0035000AbCde"], [("o2",)])


def test_so_does_one_in_a_table_that_tells_other_keys_apart_by_case(shop):
    shop.run(1, ZELDA.replace("c1", "003A"), MINA.replace("c3", "003B"), MAINE.replace("c5", "003b"))
    shop.forget("--email", "zelda.q@mail.example")
    shop.run(2, OTTO.replace("c2", "003a"))
    assert shop.keys == ["003B", "003a", "003b"]


@pytest.mark.parametrize(
    "line",
    [
        "C0000001Zelda Quill   41555571427 Juniper Walk, Apartment 12",
        "C0000009Zelda Quill-Quarrington41555571427 Juniper Walk  .",
    ],
)
def test_a_rejected_fixed_width_line_goes(workspace, shop, line):
    workspace.configure("""
        name: shop
        couriers: {office: {url: drops}}
        feeds:
          customers:
            courier: office
            files: "c_{{day}}.txt"
            key: id
            max_bad_rows: 100%
            read: {header: false, widths: {id: 8, name: 14, Tel: 10, street: 17}}
            columns: {id: string, phone: {tag: phone, header: Tel}, name: {tag: full-name}, street: {tag: address}}
    """)
    workspace.write("drops/c_2025-01-01.txt", "C0000001Zelda Quill   41555571427 Juniper Walk\n")
    workspace.write("drops/c_2025-01-02.txt", f"{line}\nC0000002Otto Brand    21255571779 Larch Road, Apartment 3\n")
    shop.run(1)
    shop.run(2)
    shop.forget("--phone", "4155557142")
    assert shop.traces("Zelda", "4155557142") == {}
    assert shop.traces("Otto")
