import pytest

from seamline.config.loader import load_project
from seamline.errors import ConfigError


def column(workspace, text):
    workspace.configure(f"""
        name: test
        couriers: {{c: {{url: drops}}}}
        feeds:
          t:
            courier: c
            files: a.csv
            load: append
            columns:
              v: {text}
    """)
    return load_project(workspace.root).feeds["t"].columns["v"]


@pytest.mark.parametrize("text", ["decimal(12,2)", "DECIMAL(12, 2)", "{type: decimal(12, 2), required: true}"])
def test_a_decimal_needs_no_quotes(workspace, text):
    assert column(workspace, text).digits == (12, 2)


@pytest.mark.parametrize(
    ("text", "remedy"),
    [
        ("varchar(20)", "Did you mean `string`?"),
        ("timestamp", "Did you mean `datetime`?"),
        ("intger", "Did you mean `integer`?"),
        ("decimal", "Did you mean `decimal(12,2)`?"),
        ("decimal(40,2)", "1 to 38 digits"),
        ("decimal(2,3)", "1 to 38 digits"),
        ("{type: date, format: dd/mm/yyyy}", "MM for the month"),
        ("{type: date, format: DD/MM/YYYY}", "dd for the day"),
        ("{type: datetime, format: 'yyyy-MM-dd HH:MM'}", "mm for minutes"),
        ("{type: datetime, format: 'yyyy-MM-dd hh:mm'}", "HH for 0-23"),
        ("{type: datetime, format: 'yyyy-MM-dd HH:mm ZZZ'}", "Z for an offset"),
        ("{type: date, format: '%d/%m/%Y'}", "Joda pattern"),
        ("{format: dd/MM/yyyy}", "set `type` to date or datetime"),
        ("{type: date, decimal_mark: ','}", "does nothing for the type date"),
        ("{nulls: [NA, NULL]}", "quotes"),
        ("{required: true, may_be_absent: true}", "Remove one"),
    ],
)
def test_a_wrong_setting_gets_its_remedy(workspace, text, remedy):
    with pytest.raises(ConfigError, match=r"seamline\.yaml:9: feeds\.t\.columns\.v") as error:
        column(workspace, text)

    assert remedy in str(error.value)
