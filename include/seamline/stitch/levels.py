"""The vocabulary of evidence: how well a field can agree, and what two records that agree can be to each other."""

from enum import IntEnum


class Level(IntEnum):
    """How well two values agree, from worst to best. Of several emails, phones or addresses, the best counts."""

    MISSING = 0
    DIFFERENT = 1
    OTHER_INITIAL = 2
    SAME_STATE = 3
    ONE_SIDED = 4
    """One record is a Jr or a Sr, and the other does not say."""
    SAME_YEAR = 5
    SAME_NUMBER = 6
    NEXT_DOOR = 7
    BUILT_FROM_THE_NAME = 8
    """Emails that are alike, as those of any two people with this name might be."""
    SIMILAR = 9
    ANOTHER_NAME = 10
    """Spelt nearly alike, but each a name in its own right: Mary and Mark."""
    INITIAL = 11
    SAME_DISTRICT = 12
    CITY_MISSPELT = 13
    SAME_CITY_OTHER_POSTCODE = 14
    SAME_CITY = 15
    TWO_EDITS = 16
    SOUNDS_ALIKE = 17
    PART = 18
    """One value is the start or the end of the other."""
    SWAPPED = 19
    """Day and month, or given and middle name."""
    SAME_MAILBOX = 20
    NICKNAMES_OF_ONE_NAME = 21
    NICKNAME = 22
    ONE_EDIT = 23
    EXACT = 24


class Relation(IntEnum):
    """What two records can be, besides strangers. All but the first can be mistaken for one person."""

    SAME_PERSON = 0
    HOUSEMATES = 1
    TWINS = 2
    PARENT_AND_JUNIOR = 3
    NAMESAKES = 4


RARITIES = 256
"""A field's evidence is one number: its level times this, plus the rarity of the commoner of the two values."""
STEPS_PER_BIT = 4
