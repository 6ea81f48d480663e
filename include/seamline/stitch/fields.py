"""The table of Stitch's fields: how each is cleaned, what makes it junk, how it blocks and what agreeing is worth.

To add a field, give it a name in `Field` and a row in `FIELDS`, a cleaner in `normalise.cleaners`, and a kernel that
`match.compare` calls. That changes the stored layout, so raise the versions in `step`.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import IntEnum
from typing import NamedTuple

from seamline.stitch.normalise import cleaners


class Level(IntEnum):
    """How well two values agree, from worst to best. Of several emails, phones or addresses, the best counts."""

    MISSING = 0
    DIFFERENT = 1
    OTHER_INITIAL = 2
    ELSEWHERE_IN_STATE = 3
    SAME_STATE = 4
    ONE_SIDED = 5
    """One record is a Jr or a Sr, and the other does not say."""
    SAME_YEAR = 6
    SAME_NUMBER = 7
    NEXT_DOOR = 8
    COLLEAGUES = 9
    """Emails at one domain, each of which spells its own record's surname, and those differ."""
    BUILT_FROM_THE_NAME = 10
    """Emails that are alike, as those of any two people with this name might be."""
    SIMILAR = 11
    EMAIL_NAMES_ANOTHER = 12
    """A record has no name, and its email spells one that is not the other record's."""
    ANOTHER_NAME = 13
    """Spelt nearly alike, but each a name in its own right: Mary and Mark. Up to here, a level is a conflict."""
    NOT_IN_THEIR_EMAIL = 14
    """As EMAIL_NAMES_ANOTHER, but the named record has that email too."""
    OTHER_DEFAULT_DATE = 15
    """Birthdates differ, and one is 1 January, which forms and clerks put for a day that they do not know."""
    YEARS_APART = 16
    INITIAL = 17
    """From here on, a level is an agreement."""
    IN_EMAIL = 18
    DEFAULT_DATE = 19
    SAME_DISTRICT = 20
    CITY_MISSPELT = 21
    SAME_CITY_OTHER_POSTCODE = 22
    SAME_CITY = 23
    TWO_EDITS = 24
    SOUNDS_ALIKE = 25
    PART = 26
    """One value is the start or the end of the other."""
    SWAPPED = 27
    """Day and month, given and middle name, or two surnames."""
    SAME_MAILBOX = 28
    NICKNAMES_OF_ONE_NAME = 29
    NICKNAME = 30
    ONE_EDIT = 31
    SHARED = 32
    """Equal, but several families have it."""
    EXACT = 33


class Relation(IntEnum):
    """What two records can be, besides strangers. All but the first can be mistaken for one person."""

    SAME_PERSON = 0
    HOUSEMATES = 1
    TWINS = 2
    PARENT_AND_JUNIOR = 3
    PARTNERS = 4
    """Housemates who give one email, phone and address for all of them."""
    UNRELATED = 5
    """People of different families who use one email, phone or address: colleagues, residents, the next tenant."""
    NAMESAKES = 6


RARITIES = 128
"""A field's evidence is one number: its level times this, plus the rarity of the commoner of the two values."""
STEPS_PER_BIT = 4


class Field(IntEnum):
    """The columns of a pair's evidence. A record has one value of each field before EMAIL."""

    GIVEN_NAME = 0
    MIDDLE_NAME = 1
    SURNAME = 2
    GENERATION = 3
    GENDER = 4
    BIRTHDATE = 5
    UPDATED = 6
    SOURCE = 7
    """Its evidence is the number of the pair of sources, under which the model weighs the rest."""
    EMAIL = 8
    PHONE = 9
    AREA = 10
    STREET = 11
    UNIT = 12
    ATTRIBUTE = 13
    """The first attribute; the others follow."""


GIVEN, MIDDLE, SURNAME = Field.GIVEN_NAME.value, Field.MIDDLE_NAME.value, Field.SURNAME.value
SUFFIX, GENDER, BIRTHDATE = Field.GENERATION.value, Field.GENDER.value, Field.BIRTHDATE.value
YEAR, SOURCE = Field.UPDATED.value, Field.SOURCE.value
"""The slots of the fields of which a record has one value."""


class Value(NamedTuple):
    """A kind of cleaned value. It comes from the columns with the tag of that name."""

    kind: str
    unseen: int = 0
    """In a small project every value looks common, so values are counted among this many further records."""
    other_tags: tuple[str, ...] = ()
    most_surnames: int = 0
    """A value is junk if more surnames than this hold it, and none of them holds half of its records."""
    can_be_shared: bool = False
    """Whether a value that a few surnames hold is weaker evidence than one that nobody else has."""
    most_distinct: int = 0
    """A person with more values than this may be several people, which the quality report says."""
    key_length: int = 0
    """A blocking key takes this many of the first characters, or of the last if negative, instead of all."""


class Blocking(NamedTuple):
    """A reason to compare two records: they agree in every part of the key. `surname(2)` is its first two letters."""

    key: str
    strong: bool = True
    """Whether a large block is likely to be one busy customer, rather than a common value."""
    budget: float = 0.3
    """How many pairs it may propose for each record. A rule with no budget is used only in small projects."""


class Prior(NamedTuple):
    """How often two records reach a level, before any data is seen. A small project's model stays near it."""

    person: float
    household: float = 0.0
    chance: float | None = None
    """Between strangers. If None, that depends on how common the value is."""
    unrelated: float = 0.0


@dataclass(frozen=True)
class FieldSpec:
    values: tuple[Value, ...]
    clean: cleaners.Cleaner
    """Fields that are parsed together, such as the parts of a name, share a cleaner."""
    priors: Mapping[Level, Prior]
    blocking: tuple[Blocking, ...] = ()
    like_one_person: tuple[Relation, ...] = ()
    """The other relations whose records agree in this field as one person's do."""
    like_a_household: tuple[Relation, ...] = ()
    """Those that agree in it as members of a household do. The rest agree by chance, or by `Prior.unrelated`."""
    relatives: Mapping[Level, float] = field(default_factory=dict)
    """How often housemates reach a few levels of a field in which they otherwise agree by chance."""
    prior_pairs: int = 30
    """How many pairs of the data the priors count for in training."""
    least_exact: float = 0.0
    at_most: Mapping[Level, float] = field(default_factory=dict)
    """These two bound what is learnt. With few duplicates, "one person" would drift to mean a household."""
    fixed_chance: tuple[Level, ...] = ()
    """The levels whose `chance` cannot be learnt from random pairs."""
    fixed: tuple[Level, ...] = ()
    """The levels that only some kinds of record can reach. Their priors are for those, and are not learnt."""


_AT_HOME = (Relation.HOUSEMATES, Relation.TWINS, Relation.PARENT_AND_JUNIOR, Relation.PARTNERS)
_SAME_NAME = (Relation.PARENT_AND_JUNIOR, Relation.NAMESAKES)
_FULL_NAME = ("full-name",)
_GIVEN_NAMES = {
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
_UNRELATED_GIVEN_NAMES = {Level.EXACT: 0.015, Level.NICKNAME: 0.002, Level.ONE_EDIT: 0.001}
_IN_EMAILS = {
    Level.IN_EMAIL: Prior(0.5),
    Level.EMAIL_NAMES_ANOTHER: Prior(0.005, 0.6, 0.6),
    Level.NOT_IN_THEIR_EMAIL: Prior(0.05, 0.6, 0.6),
}

FIELDS = {
    Field.GIVEN_NAME: FieldSpec(
        (Value("given-name", 300, _FULL_NAME, most_distinct=3),),
        cleaners.names,
        _GIVEN_NAMES
        | _IN_EMAILS
        # Colleagues and neighbours are of like age and origin, so even a rare given name is not rare among them.
        | {level: _GIVEN_NAMES[level]._replace(unrelated=rate) for level, rate in _UNRELATED_GIVEN_NAMES.items()},
        blocking=(
            Blocking("given-name + surname"),
            Blocking("given-name + birthdate"),
            Blocking("given-name + postal"),
            Blocking("given-name + city", strong=False),
            Blocking("given-name(2) + surname(2) + birthdate(4)", strong=False),
            Blocking("given-name(2) + surname", budget=0),
            Blocking("given-name(1) + surname", strong=False, budget=0),
            Blocking("given-name", strong=False, budget=0),
        ),
        like_one_person=_SAME_NAME,
        like_a_household=(Relation.TWINS,),
        # Siblings' names rhyme, and Paul marries Paula.
        relatives={Level.ANOTHER_NAME: 0.02, Level.SIMILAR: 0.02, Level.TWO_EDITS: 0.003, Level.SOUNDS_ALIKE: 0.003},
        prior_pairs=300,  # With fewer, a small project of families learns that one person often has two.
        least_exact=0.45,
        at_most={Level.DIFFERENT: 0.15, Level.SIMILAR: 0.025, Level.ANOTHER_NAME: 0.025},
        fixed=tuple(_IN_EMAILS),
    ),
    Field.MIDDLE_NAME: FieldSpec(
        (Value("middle-name", 300, _FULL_NAME),),
        cleaners.names,
        _GIVEN_NAMES
        | {
            Level.INITIAL: Prior(0.5, 0, 0.04),
            Level.OTHER_INITIAL: Prior(0.02, 0, 0.5),
            Level.DIFFERENT: Prior(0.03, 0, 1),
        },
        like_one_person=(Relation.PARENT_AND_JUNIOR,),
    ),
    Field.SURNAME: FieldSpec(
        (Value("surname", 1000, _FULL_NAME, most_distinct=3),),
        cleaners.names,
        {
            Level.EXACT: Prior(0.83, 0.68),
            Level.SWAPPED: Prior(0.001, 0.001),
            Level.IN_EMAIL: Prior(0.5, 0.4),
            Level.EMAIL_NAMES_ANOTHER: Prior(0.05, 0.2, 0.6),
            Level.NOT_IN_THEIR_EMAIL: Prior(0.05, 0.2, 0.6),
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
        blocking=(
            Blocking("surname + birthdate"),
            Blocking("surname + postal"),
            Blocking("surname + city", strong=False),
            Blocking("surname", strong=False),
        ),
        like_one_person=(Relation.NAMESAKES,),
        like_a_household=_AT_HOME,
        least_exact=0.45,
        at_most={Level.DIFFERENT: 0.12, Level.SIMILAR: 0.025, Level.ANOTHER_NAME: 0.025},
        fixed=tuple(_IN_EMAILS),
    ),
    Field.GENERATION: FieldSpec(
        (Value("generational-suffix", 0, _FULL_NAME),),
        cleaners.names,
        {
            Level.EXACT: Prior(0.999, 0.01, 0.5),
            Level.ONE_SIDED: Prior(0.03, 0.4, 0.03),
            Level.DIFFERENT: Prior(0.001, 0.99, 0.5),
        },
        like_a_household=(Relation.PARENT_AND_JUNIOR,),
        fixed=tuple(Level),
    ),
    Field.GENDER: FieldSpec(
        (Value("gender"),),
        cleaners.gender,
        # The given name has already implied agreement, so only a conflict counts.
        {Level.EXACT: Prior(0.98, 0, 1), Level.DIFFERENT: Prior(0.02, 0, 0.5)},
        like_one_person=_SAME_NAME,
        at_most={Level.DIFFERENT: 0.03},
        fixed_chance=tuple(Level),
    ),
    Field.BIRTHDATE: FieldSpec(
        (Value("birthdate", 10_000, most_distinct=2),),
        cleaners.birthdate,
        {
            Level.EXACT: Prior(0.88),
            Level.ONE_EDIT: Prior(0.05, 0, 0.002),
            Level.DEFAULT_DATE: Prior(0.003),
            Level.OTHER_DEFAULT_DATE: Prior(0.005, 0, 0.01),
            Level.SWAPPED: Prior(0.03),
            Level.PART: Prior(0.005, 0, 0.0001),
            Level.TWO_EDITS: Prior(0.015, 0, 0.02),
            Level.SAME_YEAR: Prior(0.01, 0, 0.012),
            Level.DIFFERENT: Prior(0.005, 0, 1),
        },
        blocking=(
            Blocking("birthdate + postal"),
            Blocking("birthdate + city", strong=False),
            Blocking("birthdate", strong=False, budget=0),
        ),
        like_one_person=(Relation.TWINS,),
        prior_pairs=300,
        least_exact=0.3,
        at_most={Level.DIFFERENT: 0.2},
    ),
    Field.UPDATED: FieldSpec(
        (Value("update-dt"),),
        cleaners.origin,
        # Time says nothing in itself, but phones are recycled and homes change hands.
        {Level.YEARS_APART: Prior(0.01, 0, 0.01, unrelated=1)},
        fixed=tuple(Level),
    ),
    Field.SOURCE: FieldSpec((Value("source"),), cleaners.origin, {}, fixed=tuple(Level)),
    Field.EMAIL: FieldSpec(
        (Value("email", 100_000, most_surnames=8, can_be_shared=True),),
        cleaners.emails,
        {
            Level.EXACT: Prior(0.66, 0.15, unrelated=0.15),
            Level.SHARED: Prior(0.003, 0.003, unrelated=0.2),
            Level.ONE_EDIT: Prior(0.03, 0.005, unrelated=0.002),
            Level.SAME_MAILBOX: Prior(0.02, 0.001),
            Level.TWO_EDITS: Prior(0.01, 0.005, unrelated=0.002),
            Level.SIMILAR: Prior(0.01, 0.01, 0.0005, unrelated=0.01),
            Level.BUILT_FROM_THE_NAME: Prior(0.01, 0.01, 0.02, unrelated=0.02),
            Level.COLLEAGUES: Prior(0.0003, 0.01, 0.02, unrelated=0.3),
            Level.DIFFERENT: Prior(0.25, 0.82, 1, unrelated=0.5),
        },
        blocking=(Blocking("email"),),
        like_a_household=_AT_HOME,
        least_exact=0.4,
        at_most={Level.BUILT_FROM_THE_NAME: 0.01, Level.SHARED: 0.01, Level.COLLEAGUES: 0.0003},
        fixed_chance=(Level.BUILT_FROM_THE_NAME,),
    ),
    Field.PHONE: FieldSpec(
        # A number's last digits are the same whichever country it has been taken to be of.
        (Value("phone", 100_000, most_surnames=8, can_be_shared=True, key_length=-8),),
        cleaners.phones,
        {
            Level.EXACT: Prior(0.68, 0.25, unrelated=0.35),
            Level.SHARED: Prior(0.003, 0.003, unrelated=0.2),
            Level.ONE_EDIT: Prior(0.03, 0.02, unrelated=0.02),
            Level.PART: Prior(0.02, 0.007, unrelated=0.005),
            Level.TWO_EDITS: Prior(0.005, 0.005, unrelated=0.01),
            Level.DIFFERENT: Prior(0.26, 0.72, 1, unrelated=0.45),
        },
        blocking=(Blocking("phone"),),
        at_most={Level.SHARED: 0.01},
        like_a_household=_AT_HOME,
        least_exact=0.4,
    ),
    Field.AREA: FieldSpec(
        # These are one field, since each nearly implies the next.
        (Value("postal", 100), Value("city", 30), Value("state")),
        cleaners.addresses,
        {
            Level.EXACT: Prior(0.6, 0.65, unrelated=0.5),
            Level.ONE_EDIT: Prior(0.02, 0.02, unrelated=0.01),
            Level.SAME_CITY: Prior(0.15, 0.15, unrelated=0.1),
            Level.SAME_CITY_OTHER_POSTCODE: Prior(0.04, 0.03, unrelated=0.03),
            Level.CITY_MISSPELT: Prior(0.01, 0.01, unrelated=0.005),
            Level.SAME_DISTRICT: Prior(0.02, 0.015, 0.005, unrelated=0.01),
            Level.SAME_STATE: Prior(0.02, 0.02, unrelated=0.01),
            Level.ELSEWHERE_IN_STATE: Prior(0.06, 0.05, unrelated=0.2),
            Level.DIFFERENT: Prior(0.12, 0.1, 1, unrelated=0.35),
        },
        blocking=(Blocking("postal", strong=False, budget=0), Blocking("city", strong=False, budget=0)),
        like_a_household=_AT_HOME,
        at_most={Level.CITY_MISSPELT: 0.1},
    ),
    Field.STREET: FieldSpec(
        (Value("address", 10_000, most_surnames=30, can_be_shared=True), Value("home", 100_000)),
        cleaners.addresses,
        {
            Level.EXACT: Prior(0.75, 0.8, unrelated=0.4),
            Level.SHARED: Prior(0.01, 0.01, unrelated=0.4),
            Level.ONE_EDIT: Prior(0.05, 0.05, unrelated=0.03),
            Level.PART: Prior(0.03, 0.03, unrelated=0.02),
            Level.TWO_EDITS: Prior(0.02, 0.02, unrelated=0.01),
            Level.SIMILAR: Prior(0.02, 0.02, 0.0005, unrelated=0.01),
            Level.NEXT_DOOR: Prior(0.02, 0.02, 0.02, unrelated=0.02),
            Level.SAME_NUMBER: Prior(0.01, 0.01, 0.005, unrelated=0.005),
            Level.DIFFERENT: Prior(0.12, 0.07, 1, unrelated=0.1),
        },
        blocking=(Blocking("home"), Blocking("address", strong=False, budget=0)),
        like_a_household=_AT_HOME,
        least_exact=0.45,
        at_most={Level.DIFFERENT: 0.25},
        fixed_chance=(Level.NEXT_DOOR,),
    ),
    Field.UNIT: FieldSpec(
        (Value("address2", 30),),
        cleaners.addresses,
        {
            Level.EXACT: Prior(0.9, 0.9, unrelated=0.3),
            Level.ONE_EDIT: Prior(0.02, 0.02, unrelated=0.02),
            Level.TWO_EDITS: Prior(0.01, 0.01, unrelated=0.01),
            Level.DIFFERENT: Prior(0.07, 0.07, 1, unrelated=0.7),
        },
        like_a_household=_AT_HOME,
        fixed_chance=tuple(Level),  # Units are compared only when the streets agree.
    ),
    Field.ATTRIBUTE: FieldSpec(
        (Value("attribute", 10),),
        cleaners.attributes,
        {
            Level.EXACT: Prior(0.85, 0.005),
            Level.ONE_EDIT: Prior(0.03, 0.003),
            Level.TWO_EDITS: Prior(0.01, 0.003),
            Level.DIFFERENT: Prior(0.11, 0.99, 1),
        },
        blocking=(Blocking("attribute", strong=False, budget=3), Blocking("attribute + surname")),
        like_a_household=_AT_HOME,
    ),
}
KEYS = FieldSpec(
    (Value("fk", most_surnames=12), Value("sk"), Value("bk"), Value(cleaners.SPELLING)),
    cleaners.keys,
    {},
    blocking=(Blocking("bk"),),
)
"""Keys are cleaned and blocked like a field, but are not evidence: see `cluster.constraints`."""

ALL_SPECS = (*FIELDS.values(), KEYS)
VALUES = {value.kind: value for spec in ALL_SPECS for value in spec.values}


def specs_of(columns: int) -> list[FieldSpec]:
    """The row of `FIELDS` for each of this many columns of evidence."""
    return [FIELDS[Field(min(column, Field.ATTRIBUTE))] for column in range(columns)]
