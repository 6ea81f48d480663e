import pytest

from tests.fuzz.properties import PROPERTIES, check

# About half a second each.
CASES = {
    "a_wrong_setting_is_a_config_error": 10,
    "a_cell_has_a_value_or_a_reason_whatever_its_neighbours": 40,
    "the_parts_of_an_export_join_up_within_their_limits": 30,
    "a_date_is_read_as_babel_wrote_it": 60,
    "a_number_is_read_as_babel_wrote_it": 60,
    "a_damaged_file_is_read_or_refused": 1000,
}


@pytest.mark.parametrize("name", PROPERTIES)
def test_a_property_holds(name):
    for seed in range(CASES.get(name, 200)):
        try:
            check(name, seed)
        except BaseException as error:
            error.add_note(f"Repeat it with: python -m tests.fuzz --only {name} --seed {seed}")
            raise
