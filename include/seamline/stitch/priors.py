"""What is believed before any data is seen. Training starts here, and a small project stays near here."""

from enum import IntEnum
from itertools import product
from typing import NamedTuple

from seamline.stitch.levels import Field, Level


class Relation(IntEnum):
    """What two records can be, besides strangers. All but the first look like one person, and are not."""

    SAME_PERSON = 0
    HOUSEMATES = 1
    TWINS = 2
    PARENT_AND_JUNIOR = 3
    NAMESAKES = 4


LIKE_ONE_PERSON = {
    Relation.SAME_PERSON: tuple(Field),
    Relation.HOUSEMATES: (),
    Relation.TWINS: (Field.BIRTHDATE,),
    Relation.PARENT_AND_JUNIOR: (Field.GIVEN_NAME, Field.MIDDLE_NAME, Field.GENDER),
    Relation.NAMESAKES: (Field.GIVEN_NAME, Field.SURNAME, Field.GENDER),
}
"""The fields in which each relation agrees as one person's records do."""

SHARED_AT_HOME = (Field.SURNAME, Field.EMAIL, Field.PHONE, Field.AREA, Field.STREET, Field.UNIT, Field.ATTRIBUTE)
LIKE_A_HOUSEHOLD = {
    Relation.SAME_PERSON: (),
    Relation.HOUSEMATES: SHARED_AT_HOME,
    Relation.TWINS: (*SHARED_AT_HOME, Field.GIVEN_NAME),
    Relation.PARENT_AND_JUNIOR: (*SHARED_AT_HOME, Field.GENERATION),
    Relation.NAMESAKES: (),
}
"""Those in which it agrees as members of a household do. In the rest, it agrees only by chance."""

TWINS_MAY_SHARE = (Field.SURNAME, Field.EMAIL, Field.PHONE, Field.AREA, Field.STREET, Field.UNIT)
"""One parent often signs up both twins, so agreement in these is no sign of one person rather than two."""
TWINS_WITHOUT_BIRTHDATES = -5
"""In bits. Unless their birthdates agree, two people at one address are better explained as housemates."""
JUNIOR_WITH_ANOTHER_BIRTHDATE = 5
"""In bits: more than a shared email and phone say for one person, since a parent and child may share those too."""


class Prior(NamedTuple):
    """How often a field reaches a level."""

    person: float
    household: float = 0.0
    chance: float | None = None
    """Between strangers. If None, that depends on how common the value is."""


_NAME = {
    Level.EXACT: Prior(0.78, 0.0001),
    Level.ONE_EDIT: Prior(0.06, 0.01),
    Level.NICKNAME: Prior(0.06, 0.002),
    Level.NICKNAMES_OF_ONE_NAME: Prior(0.005, 0.01),
    Level.SWAPPED: Prior(0.005, 0.001, 0.001),
    Level.PART: Prior(0.02, 0.01),
    Level.SOUNDS_ALIKE: Prior(0.01, 0.01),
    Level.TWO_EDITS: Prior(0.01, 0.02),
    Level.INITIAL: Prior(0.04, 0.01, 0.003),
    # Far above how often twins have like names, because merging two people is worse than missing a match.
    Level.ANOTHER_NAME: Prior(0.003, 0.8),
    Level.SIMILAR: Prior(0.003, 0.8, 0.005),
    Level.OTHER_INITIAL: Prior(0.0005, 0.03, 0.03),
    Level.DIFFERENT: Prior(0.002, 0.8, 1),
}
PRIORS: dict[Field, dict[Level, Prior]] = {
    Field.GIVEN_NAME: _NAME,
    Field.MIDDLE_NAME: _NAME
    | {
        Level.INITIAL: Prior(0.5, 0, 0.04),
        Level.OTHER_INITIAL: Prior(0.02, 0, 0.5),
        Level.DIFFERENT: Prior(0.03, 0, 1),
    },
    Field.SURNAME: {
        Level.EXACT: Prior(0.83, 0.68),
        Level.ONE_EDIT: Prior(0.06, 0.04),
        Level.PART: Prior(0.03, 0.02),
        Level.SOUNDS_ALIKE: Prior(0.01, 0.007),
        Level.TWO_EDITS: Prior(0.01, 0.007),
        Level.INITIAL: Prior(0.005, 0.003, 0.0005),
        Level.ANOTHER_NAME: Prior(0.005, 0.003),
        Level.SIMILAR: Prior(0.005, 0.003, 0.002),
        Level.OTHER_INITIAL: Prior(0.0005, 0.002, 0.005),
        Level.DIFFERENT: Prior(0.045, 0.24, 1),
    },
    Field.GENERATION: {
        Level.EXACT: Prior(0.999, 0.01, 0.5),
        Level.ONE_SIDED: Prior(0.03, 0.4, 0.03),
        Level.DIFFERENT: Prior(0.001, 0.99, 0.5),
    },
    # The given name has already implied agreement, so only a conflict counts.
    Field.GENDER: {Level.EXACT: Prior(0.98, 0, 1), Level.DIFFERENT: Prior(0.02, 0, 0.5)},
    Field.BIRTHDATE: {
        Level.EXACT: Prior(0.88),
        Level.ONE_EDIT: Prior(0.05, 0, 0.002),
        Level.SWAPPED: Prior(0.03),
        Level.PART: Prior(0.005, 0, 0.0001),
        Level.TWO_EDITS: Prior(0.015, 0, 0.02),
        Level.SAME_YEAR: Prior(0.01, 0, 0.012),
        Level.DIFFERENT: Prior(0.005, 0, 1),
    },
    Field.EMAIL: {
        Level.EXACT: Prior(0.66, 0.15),
        Level.ONE_EDIT: Prior(0.03, 0.005),
        Level.SAME_MAILBOX: Prior(0.02, 0.001),
        Level.TWO_EDITS: Prior(0.01, 0.005),
        Level.SIMILAR: Prior(0.01, 0.01, 0.0005),
        Level.BUILT_FROM_THE_NAME: Prior(0.01, 0.01, 0.02),
        Level.DIFFERENT: Prior(0.25, 0.82, 1),
    },
    Field.PHONE: {
        Level.EXACT: Prior(0.68, 0.25),
        Level.ONE_EDIT: Prior(0.03, 0.02),
        Level.PART: Prior(0.02, 0.007),
        Level.TWO_EDITS: Prior(0.005, 0.005),
        Level.DIFFERENT: Prior(0.26, 0.72, 1),
    },
    Field.AREA: {
        Level.EXACT: Prior(0.6, 0.65),
        Level.ONE_EDIT: Prior(0.02, 0.02),
        Level.SAME_CITY: Prior(0.15, 0.15),
        Level.SAME_CITY_OTHER_POSTCODE: Prior(0.04, 0.03),
        Level.CITY_MISSPELT: Prior(0.01, 0.01),
        Level.SAME_DISTRICT: Prior(0.02, 0.015, 0.005),
        Level.SAME_STATE: Prior(0.02, 0.02),
        Level.DIFFERENT: Prior(0.14, 0.1, 1),
    },
    Field.STREET: {
        Level.EXACT: Prior(0.75, 0.8),
        Level.ONE_EDIT: Prior(0.05, 0.05),
        Level.PART: Prior(0.03, 0.03),
        Level.TWO_EDITS: Prior(0.02, 0.02),
        Level.SIMILAR: Prior(0.02, 0.02, 0.0005),
        Level.NEXT_DOOR: Prior(0.02, 0.02, 0.02),
        Level.SAME_NUMBER: Prior(0.01, 0.01, 0.005),
        Level.DIFFERENT: Prior(0.12, 0.07, 1),
    },
    Field.UNIT: {
        Level.EXACT: Prior(0.9, 0.9),
        Level.ONE_EDIT: Prior(0.02, 0.02),
        Level.TWO_EDITS: Prior(0.01, 0.01),
        Level.DIFFERENT: Prior(0.07, 0.07, 1),
    },
    Field.ATTRIBUTE: {
        Level.EXACT: Prior(0.85, 0.005),
        Level.ONE_EDIT: Prior(0.03, 0.003),
        Level.TWO_EDITS: Prior(0.01, 0.003),
        Level.DIFFERENT: Prior(0.11, 0.99, 1),
    },
}

# Bounds on what one person's records may be learnt to look like. Without them, in data with few duplicates,
# "one person" drifts to mean a household or a pair of namesakes.
LEAST_EXACT = {
    Field.GIVEN_NAME: 0.45,
    Field.SURNAME: 0.45,
    Field.BIRTHDATE: 0.45,
    Field.EMAIL: 0.4,
    Field.PHONE: 0.4,
    Field.STREET: 0.45,
}
AT_MOST = {
    (Field.GIVEN_NAME, Level.DIFFERENT): 0.15,
    (Field.SURNAME, Level.DIFFERENT): 0.12,
    **dict.fromkeys(product((Field.GIVEN_NAME, Field.SURNAME), (Level.SIMILAR, Level.ANOTHER_NAME)), 0.025),
    (Field.AREA, Level.CITY_MISSPELT): 0.1,
    (Field.STREET, Level.DIFFERENT): 0.25,
    (Field.BIRTHDATE, Level.DIFFERENT): 0.2,
    (Field.GENDER, Level.DIFFERENT): 0.03,
    (Field.EMAIL, Level.BUILT_FROM_THE_NAME): 0.01,
}
