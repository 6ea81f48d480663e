import pytest

COLUMNS = {"id": "string", "first": "string", "last": "string"}


def test_each_file_is_bound_by_its_own_header(loader):
    loader.declare(COLUMNS)

    result = loader.load(
        {
            "a.csv": "id,first,last\n1,Ann,Lee\n",
            "b.csv": "LAST, First ,Id\nRay,Bo,2\n",
            "c.csv": "id,first,email,last\n3,Cy,cy@example.com,Fox\n",
        }
    )

    assert loader.rows(*COLUMNS) == [("1", "Ann", "Lee"), ("2", "Bo", "Ray"), ("3", "Cy", "Fox")]
    assert "does not declare them: email" in result.err


def test_a_column_can_have_other_headers(loader):
    loader.declare({"id": {"header": "Customer #"}, "last": {"header": ["last", "surname"]}})

    loader.load({"a.csv": "Customer #,last\n1,Lee\n", "b.csv": "customer#,Surname,id\n2,Ray,9\n"})

    assert loader.rows("id", "last") == [("1", "Lee"), ("2", "Ray")]


def test_a_file_with_no_header_has_the_feeds_columns_in_order(loader):
    loader.declare({"id": {"header": ["id", "number"]}, "last": "string"}, read={"header": False})

    loader.load("1,Lee\n")

    assert loader.rows("id", "last") == [("1", "Lee")]


def test_an_absent_column_is_null_and_reported(loader):
    loader.declare(COLUMNS)

    result = loader.load("id,first\n1,Ann\n")

    assert loader.rows(*COLUMNS) == [("1", "Ann", None)]
    assert "left null, because files lack them: last (1 file)" in result.err


@pytest.mark.parametrize(
    ("name", "content"),
    [("a.csv", "id,first,surname\n1,Ann,Lee\n"), ("a.jsonl", '{"id": "1", "first": "Ann", "surname": "Lee"}\n')],
)
def test_a_renamed_header_does_not_blank_its_column(loader, name, content):
    loader.declare(COLUMNS)
    loader.load("id,first,last\n1,Ann,Lee\n")

    message = loader.load({name: content}, "2025-01-02", code=1).err

    assert "lacks the column `last`, and has the undeclared `surname`" in message
    assert "`header`" in message
    assert loader.rows(*COLUMNS) == [("1", "Ann", "Lee")]


def test_a_header_that_was_always_left_out_is_no_rename(loader):
    loader.declare({"id": "string", "first": "string"})
    loader.load("id,first,notes\n1,Ann,x\n", "2025-01-02")
    loader.declare(COLUMNS)

    loader.load("id,first,notes\n2,Bo,y\n")

    assert loader.rows(*COLUMNS) == [("1", "Ann", None), ("2", "Bo", None)]


def test_may_be_absent(loader):
    loader.declare(COLUMNS | {"last": {"may_be_absent": True}})

    assert "left null" not in loader.load("id,first,notes\n1,Ann,x\n").err
    assert loader.rows(*COLUMNS) == [("1", "Ann", None)]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("first,last,at\nAnn,Lee,1\n", "lacks the key `id`"),
        ("id,last,at\n1,Lee,1\n", "lacks the required column `first`"),
        ("id,last,at\n", "lacks the required column `first`"),
        ("id,first,last\n1,Ann,Lee\n", "lacks the `updated` column `at`"),
        ("id,first,at,First\n1,Ann,1,Lee\n", "same name, `first`"),
        ("1,Ann,Lee,1\n2,Bo,Ray,2\n", "has none of the feed's columns"),
    ],
)
def test_a_file_without_what_it_needs_is_refused(loader, content, cause):
    loader.declare(COLUMNS | {"first": {"required": True}, "at": "integer"}, updated="at")

    message = loader.load(content, code=1).err

    assert "parse: 2025-01-01/a.csv: " in message
    assert cause in message
    assert "Ann" not in message
    assert not loader.written()


def test_a_row_taken_for_a_header_is_not_shown(loader):
    loader.declare({"id": "string", "kind": "string", "email": "string", "name": "string"})

    message = loader.load("1,email,ann@example.com,Ann\n2,phone,bo@example.com,Bo\n", code=1).err

    assert "lacks the key `id`" in message
    assert "ann" not in message.lower()


def test_a_file_with_hardly_any_of_the_columns_is_the_wrong_one(loader):
    loader.declare(COLUMNS)

    assert "only 1 of the feed's 3 columns" in loader.load("id\n1\n", code=1).err


def test_a_json_file_with_no_records_lacks_nothing(loader):
    loader.declare(COLUMNS)

    loader.load({"a.json": "[]", "b.json": '[{"id": 1, "first": null, "last": "Lee"}]'})

    assert loader.rows(*COLUMNS) == [("1", None, "Lee")]


def test_a_key_that_only_some_records_have_is_not_absent(loader):
    loader.declare(COLUMNS)
    records = [f'{{"id": "{number}", "first": "A", "notes": 1}}' for number in range(70_000)]

    loader.load({"a.jsonl": "\n".join([*records, '{"id": "z", "last": "Lee"}'])})

    assert loader.rows(*COLUMNS)[-1] == ("z", None, "Lee")
