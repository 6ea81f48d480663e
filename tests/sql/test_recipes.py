import hashlib
from pathlib import Path

import pyarrow as pa
import pytest

import seamline_example
from tests.support.tables import declare, put, query

RECIPES = Path(seamline_example.__file__).parent / "sql/recipes"
COOKBOOK = Path(__file__).parents[2] / "docs/cookbook.md"

# By recipe: its input columns, then what each row of them gives.
EXAMPLES = {
    "birthdate": (
        "birth_day birth_month birth_year",
        {
            ("3", "2", "1990"): ["1990-02-03"],
            ("29", " 02", "2000"): ["2000-02-29"],
            ("30", "2", "1990"): [None],
            ("0", "2", "1990"): [None],
            ("3", "2", "0"): [None],
            ("3", "2", "90"): [None],
            (None, "2", "1990"): [None],
        },
    ),
    "postal": (
        "zip plus4",
        {
            ("98101", "1234"): ["98101-1234"],
            ("2134", "12"): ["02134-0012"],
            ("98101", "(NULL)"): ["98101"],
            ("98101", "0"): ["98101"],
            ("98101-1234", None): ["98101-1234"],
            ("(NULL)", "1234"): [None],
            (None, None): [None],
        },
    ),
    "names": (
        "full_name",
        {
            (" Mary  van der Berg",): ["Mary", "van der Berg"],
            ("van der Berg, Mary",): ["Mary", "van der Berg"],
            ("Dr. José Núñez, Jr.",): ["José", "Núñez"],
            ("Cher",): ["Cher", None],
            ("",): [None, None],
        },
    ),
    "hashed": ("email", {(" Ann@X.com",): [hashlib.sha256(b"ann@x.com").hexdigest()], (" ",): [None]}),
    "separators": (
        "location",
        {
            ("US-Winston-Salem, NC",): ["US", "Winston-Salem", "NC"],
            ("US|Boston/MA",): ["US", "Boston", "MA"],
            ("US",): ["US", None, None],
            (None,): [None, None, None],
        },
    ),
    "ascii_email": ("email", {("ann@x.com ",): ["ann@x.com"], ("josé@x.com",): [None], ("",): [None]}),
    "us_states": (
        "state",
        {("wa",): ["WA"], (" New  York",): ["NY"], ("Calif.",): ["CA"], ("D.C.",): ["DC"], ("Ontario",): [None]},
    ),
}


@pytest.mark.parametrize("recipe", sorted(RECIPES.glob("*.sql")), ids=lambda path: path.stem)
def test_a_recipe_does_what_the_cookbook_shows(workspace, recipe):
    names, examples = EXAMPLES[recipe.stem]
    columns = {name: pa.array([row[n] for row in examples], pa.string()) for n, name in enumerate(names.split())}
    declare(workspace, "contacts")
    put(workspace, "contacts", {"id": range(len(examples)), **columns})
    rows = sorted(list(row.values()) for row in query(workspace, recipe.read_text()))
    assert [row[1:] for row in rows] == list(examples.values())
    assert f"```sql\n{recipe.read_text()}```" in COOKBOOK.read_text()
