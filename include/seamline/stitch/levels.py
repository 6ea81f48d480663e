"""The vocabulary of evidence: the fields on which two records are compared, and how well a field can agree."""

from enum import IntEnum


class Field(IntEnum):
    GIVEN_NAME = 0
    MIDDLE_NAME = 1
    SURNAME = 2
    GENERATION = 3
    GENDER = 4
    BIRTHDATE = 5
    EMAIL = 6
    PHONE = 7
    AREA = 8
    """Postcode, city and state are one field, since each nearly implies the next."""
    STREET = 9
    UNIT = 10
    ATTRIBUTE = 11
    """The first attribute; the others follow."""


class Level(IntEnum):
    """From worst to best, for choosing among several emails, phones or addresses."""

    MISSING = 0
    DIFFERENT = 1
    SAME_STATE = 2
    SAME_YEAR = 3
    SAME_NUMBER = 4
    BUILT_FROM_THE_NAME = 5
    """Emails that are alike, as those of any two people with this name might be."""
    SIMILAR = 6
    ANOTHER_NAME = 7
    """Spelt nearly alike, but each a name in its own right: Mary and Mark."""
    INITIAL = 8
    SAME_DISTRICT = 9
    CITY_MISSPELT = 10
    SAME_CITY_OTHER_POSTCODE = 11
    SAME_CITY = 12
    TWO_EDITS = 13
    SOUNDS_ALIKE = 14
    PART = 15
    """One value is the start or the end of the other."""
    SWAPPED = 16
    """Day and month, or given and middle name."""
    SAME_MAILBOX = 17
    NICKNAME = 18
    ONE_EDIT = 19
    EXACT = 20


RARITIES = 256
"""A field's evidence is one number: its level times this, plus the rarity of the commoner of the two values."""
STEPS_PER_BIT = 4
