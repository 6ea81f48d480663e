"""The forms of a row's name by which an erased person is told from a housemate."""

import polars as pl

from seamline.identifiers.text import PLACEHOLDER, blank_where, blanks, first_filled
from seamline.privacy.column_names import named_like
from seamline.privacy.filter.roles import Roles

# As in `VASSEUR Aurélie`. Two capitals are more often initials.
_SURNAME_IN_CAPITALS = r"^\s*((?:\p{Lu}[\p{Lu}'-]*\s+)*\p{Lu}[\p{Lu}'-]{2,})\s+(\p{Lu}\p{Ll}.*)$"
_TITLE_IN_CAPITALS = r"^\s*(?:MRS|MISS|MME|MLLE|HERR|FRAU|PROF|REV|SIR)\s"


def name_columns(roles: Roles, columns: list[str]) -> list[tuple[str, ...]]:
    """The columns of given names, full names and surnames: by their tags or, in a table with none, by their names."""
    tagged = [roles.given_names, roles.full_names, roles.surnames]
    if roles.device and not roles.is_stitched:  # An event's `name` is a page's.
        return [(), (), ()]
    if roles.is_stitched or any(tagged):
        return [tuple(name for name in own if name in columns) for own in tagged]
    tags = ("given-name", "full-name", "surname")
    own = [named_like(tag, columns) for tag in tags]
    # An order may be a gift, so the name that it is sent to counts only in a table that has no other.
    return own if any(own) else [named_like(tag, columns, of_addressee=True) for tag in tags]


def names_of(rows: pl.DataFrame, roles: Roles) -> pl.DataFrame:
    """Each row's given `name`, its `first_word`, and its `whole` name, which is the same with the surname first."""
    # It needs numba, and most loads never get this far.
    from seamline.identifiers.name import clean_names, given_names

    given, full, surname = (first_filled(rows, own) for own in name_columns(roles, rows.columns))
    if not roles.is_stitched:  # A shop's `name` may be an order's, like #1001.
        given, full = (blank_where(each, each.str.contains(r"\d")) for each in (given, full))
    full = full.str.replace(_TITLE_IN_CAPITALS, "Mr ").str.replace(_SURNAME_IN_CAPITALS, "$1, $2")
    parts = clean_names(given, blanks(len(rows)), surname, full, blanks(len(rows)))
    wholes = [
        _first_rotation(first + middle + last) if first and last and PLACEHOLDER not in first + last else ""
        for first, middle, last in zip(parts.given, parts.middle, parts.surname, strict=True)
    ]
    names = given_names(pl.DataFrame({"given": given, "full": full}), ["given"], ["full"])
    return names.with_columns(whole=pl.Series(wholes, dtype=pl.String))


def _first_rotation(letters: str) -> str:
    """Moving the surname to the front only rotates a name's letters, so both orders have the same first rotation."""
    least = min(letters)
    return min(letters[place:] + letters[:place] for place, letter in enumerate(letters) if letter == least)
