"""People's names. However they are spread over columns, the canonical form is a given name, a middle name, a surname
and a generation, each in lower-case ASCII letters and without titles.
"""

import operator
import string
from collections.abc import Sequence
from functools import reduce
from typing import NamedTuple

import polars as pl
from nicknames import with_names_csv_path

from seamline.config.words import NON_VALUES
from seamline.identifiers.text import (
    PLACEHOLDER,
    blank_where,
    blanks,
    extract,
    extract_where,
    first_filled,
    mark_placeholders,
    or_else,
    where,
)
from seamline.identifiers.words import LETTERS, LETTERS_AND_DIGITS, alphabet, per_distinct, simplify, translate

_WORDS = alphabet(string.ascii_lowercase + string.digits + ",&", spaces=string.whitespace + "._/()")
_TITLE_WORDS = (
    "mr|mrs|ms|miss|mx|mister|dr|dra|doctor|prof|rev|sir|capt|sgt|family|herrn?|frau|fam|famil(?:ie|le|ia|glia|jen)"
    "|eheleute|dipl ?ing|mme|mlle|monsieur|madame|sr|sra|sres|srta|sen[h]?ora?|signor[ae]?|sig ?ra|dott(?: ?ssa)?"
    "|dhr|mevr|meneer|mevrouw|de heer|fru|pani|panstwo|smt|shri"
)
_AND = "&|and|und|u|et|en|och|og|ja|ve|y|e|i|a|or|oder|ou"
# Before "and" and another title, a lone M, Sig or Pan is one as well.
_TITLES = rf"^(?:(?:\w{{1,3}} (?:{_AND}) )?(?:{_TITLE_WORDS})(?: (?:{_AND}) (?:{_TITLE_WORDS}))?(?: |$))+"
_JOINT = rf"^(?<first>.+?) (?:{_AND}) (?<second>\w\w.*)$"
_FIRMS = (
    r"\S (?:inc|llc|llp|ltd|limited|plc|corp|corporation|gmbh|gbr|ohg|kg|sarl|srl|ltda|bv|nv|aps"
    r"|pty|s a|s l|s r l|s p a|b v|sp z o o|& (?:co|sons?))$"
)
_SURNAME_IN_CAPITALS = r"^\s*((?:\p{Lu}[\p{Lu}'-]{2,}\s+)+)(\p{Lu}\p{Ll}[^,]*)$"
# Without their dot or accent, these are given names too.
_MARKED_TITLES = r"(?i)^\s*(?:(?:mag|ing|sig|dipl)\.\s|doña\s)"
_DEGREES = r"[ ,]+(?:phd|ph d|esq|dds|cpa)$|, ?m ?d$"
_GENERATIONS = {
    **dict.fromkeys(("sr", "snr", "senior", "i", "1st"), "1"),
    **dict.fromkeys(("jr", "jnr", "junior", "ii", "2nd"), "2"),
    **dict.fromkeys(("iii", "3rd"), "3"),
    **dict.fromkeys(("iv", "4th"), "4"),
}
# A lone "I" is an initial, unless it has a column of its own.
_GENERATION = rf"[ ,]+({'|'.join(word for word in _GENERATIONS if word != 'i')})(,|$)"
_PARTICLES = "van|von|der|den|de|del|della|di|da|das|dos|du|la|le|el|al|bin|ibn|ter|ten|mac|mc|st"
_FULL_NAME = rf"^(?<given>\S+)(?: (?<middle>.*?))??(?: (?<surname>(?:(?:{_PARTICLES}) )*\S+))?$"
_FAMILY_NAME_FIRST = r"^[\p{Han}\p{Hangul}\p{Hiragana}\p{Katakana}\s]+$"
# Na, Nil and Null are names.
_NON_NAMES = (
    *(word for word in NON_VALUES if word not in ("na", "nil", "null")),
    *("test", "customer", "valued", "anonymous", "noname", "firstname", "lastname", "fnu", "lnu", "unk", "xxx", "asdf"),
    *("unbekannt", "inconnu", "desconocido", "desconhecido", "sconosciuto", "onbekend", "nieznany", "okand", "ukendt"),
    *("ukjent", "anonym", "anonyme", "anonimo", "anoniem", "anonimowy"),
)
_NON_PEOPLE = (
    *("guest", "guestcheckout", "guestuser", "walkin", "cashsale", "cashcustomer", "storepickup", "noname", "testuser"),
    *("testorder", "accountspayable", "johndoe", "janedoe", "firstlast", "maxmustermann", "barverkauf", "barzahler"),
    *("barkunde", "laufkunde", "laufkundschaft", "kontantkund", "kontantkunde", "passant", "publicogeneral"),
    *("publicoengeneral", "ventamostrador", "ventecomptoir", "venditabanco", "contanteverkoop"),
)
"""Whole names. Stitch finds others by how the data uses them."""
_CUSTOMERS = ("customer", "client", "cliente", "klient", "klant", "kund", "kunde", "consumidor", "asiakas", "zakaznik")
"""Nobody has these as a given name, so whatever follows, as in Cliente Contado, is no surname."""
_GENDERS = {
    **dict.fromkeys(("m", "male", "man", "h", "homme", "hombre", "masculin", "masculino", "mannlich", "1"), "m"),
    **dict.fromkeys(("f", "female", "woman", "w", "femme", "mujer", "feminin", "femenino", "weiblich", "2"), "f"),
}


class Names(NamedTuple):
    given: pl.Series
    middle: pl.Series
    surname: pl.Series
    generation: pl.Series


def clean_names(given: pl.Series, middle: pl.Series, surname: pl.Series, full: pl.Series, suffix: pl.Series) -> Names:
    """The parts of each name. A part's own column wins, and the full name supplies what is missing.

    Of a joint name, the first person's is taken. A firm has no name, and one such as Walk In is a placeholder.
    """
    names = _parts(given, middle, surname, full, suffix)
    is_nobody = (names.given + names.middle + names.surname).str.replace_all(PLACEHOLDER, "", literal=True)
    is_customer = names.given.str.strip_prefix(PLACEHOLDER).is_in(_CUSTOMERS) | (
        names.surname == PLACEHOLDER + "customer"
    )
    is_nobody = is_nobody.is_in(_NON_PEOPLE) | is_customer
    if not is_nobody.any():
        return names
    given, middle, surname = (
        mark_placeholders(part, is_nobody & ~part.str.starts_with(PLACEHOLDER)) for part in names[:3]
    )
    return Names(given, middle, surname, names.generation)


def _parts(given: pl.Series, middle: pl.Series, surname: pl.Series, full: pl.Series, suffix: pl.Series) -> Names:
    first, last = per_distinct(given, _split_given), per_distinct(surname, _split_surname)
    middle = or_else(simplify(middle, LETTERS), first["middle"])
    generation = or_else(per_distinct(suffix, _generation), or_else(last["generation"], first["generation"]))
    names = Names(first["given"], middle, last["surname"], generation)
    if (is_firm := first["is_firm"] | last["is_firm"]).any():
        names = Names(*(blank_where(part, is_firm) for part in names))
    if not (full != "").any():
        return names
    parsed = per_distinct(full, _split_full_name)
    # The middle of "Ana Ruiz Gil" is no middle name if the surname is "Ruiz Gil".
    parsed = parsed.with_columns(
        middle=blank_where(
            parsed["middle"], pl.select(pl.lit(names.surname).str.starts_with(pl.lit(parsed["middle"]))).to_series()
        )
    )
    return Names(*(or_else(part, parsed[name]) for name, part in names._asdict().items()))


def given_names(rows: pl.DataFrame, given_columns: Sequence[str], full_columns: Sequence[str]) -> pl.DataFrame:
    """Each row's canonical given `name`, and its `first_word`: Mary Ann also goes by Mary. Blank if it has none."""
    given, full, nothing = first_filled(rows, given_columns), first_filled(rows, full_columns), blanks(len(rows))
    name = or_else(per_distinct(given, _split_given)["whole"], _parts(nothing, nothing, nothing, full, nothing).given)
    first_word = _split_full_name(or_else(given, full).str.replace_all("-", " ", literal=True))["given"]
    name = blank_where(name, name.str.starts_with(PLACEHOLDER))
    is_its_start = (first_word != "") & pl.select(pl.lit(name).str.starts_with(pl.lit(first_word))).to_series()
    return pl.DataFrame({"name": name, "first_word": first_word.zip_with(is_its_start, name)})


def has_name(given: pl.Series, middle: pl.Series, surname: pl.Series, full: pl.Series, wanted: str) -> pl.Series:
    """Whether each record has a name that somebody has typed: the whole of it, or each of its words."""

    def canonical(given: pl.Series, middle: pl.Series, surname: pl.Series, full: pl.Series) -> pl.Series:
        names = _parts(given, middle, surname, full, blanks(len(full)))
        return names.given + " " + names.middle + " " + names.surname

    def found(word: str) -> pl.Series:
        return texts.str.contains(rf"\b{' *'.join(word)}\b")  # MaryAnn is Mary Ann.

    typed, nothing = pl.Series([wanted]), blanks(1)
    words = _without_affixes(typed)[0].item().replace(",", " ").split()
    if not words:
        return pl.repeat(False, len(given), eager=True)
    written = (given + " " + middle + " " + surname + " " + full).str.replace_all("-", " ", literal=True)
    texts = simplify(written, _WORDS) + "," + canonical(given, middle, surname, full)
    whole = translate(canonical(nothing, nothing, nothing, typed), LETTERS_AND_DIGITS).item()
    return reduce(operator.and_, map(found, words)) | found(whole or words[0])


def built_in_nicknames() -> list[tuple[str, str]]:
    """Pairs of a given name and one of its nicknames."""
    with with_names_csv_path() as path:
        return pl.read_csv(path, columns=["name1", "name2"]).rows()


def clean_gender(values: pl.Series) -> pl.Series:
    return simplify(values, LETTERS_AND_DIGITS).replace_strict(_GENDERS, default="")


def _split_given(values: pl.Series) -> pl.DataFrame:
    name, generation = _without_affixes(values)
    is_firm, name = name.str.contains(_FIRMS), name.str.replace(_JOINT, "${first}").str.replace(",.*|&.*", "")
    whole = _finish(name.str.replace(r" \w$", ""))
    words = name.str.splitn(" ", 2).struct.unnest().fill_null("")
    is_placeholder = whole.str.starts_with(PLACEHOLDER)
    given, middle = whole.zip_with(is_placeholder, _finish(words[:, 0])), simplify(words[:, 1], LETTERS)
    parts = {"given": given, "middle": blank_where(middle, is_placeholder), "whole": whole}
    return pl.DataFrame(parts | {"generation": generation, "is_firm": is_firm})


def _split_surname(values: pl.Series) -> pl.DataFrame:
    name, generation = _without_affixes(values)
    return pl.DataFrame(
        {"surname": _finish(name), "generation": generation, "is_firm": ("x " + name).str.contains(_FIRMS)}
    )


def _split_full_name(values: pl.Series) -> pl.DataFrame:
    marked = where(values, values.str.contains(_FAMILY_NAME_FIRST), _comma_after_family)
    name, generation = _without_affixes(marked.str.replace(_SURNAME_IN_CAPITALS, "${1},${2}"))
    name = blank_where(name.str.strip_chars_start(", "), name.str.contains(_FIRMS))
    name = where(name, name.str.contains(",", literal=True), _family_name_last)
    name = where(name, name.str.contains(rf" (?:{_AND}) \S+ \S"), _first_of_two)
    parts = name.str.extract_groups(_FULL_NAME).struct.unnest().fill_null("")
    # The one word after a title, as in "Mr Quill", is a surname.
    is_alone = parts["surname"] == ""
    is_surname = where(is_alone, is_alone, lambda _: _words(values.filter(is_alone)).str.contains(_TITLES))
    given, surname = parts["given"], parts["surname"]
    parts = parts.with_columns(given=blank_where(given, is_surname), surname=given.zip_with(is_surname, surname))
    return pl.DataFrame({**{part.name: _finish(part) for part in parts}, "generation": generation})


def _first_of_two(names: pl.Series) -> pl.Series:
    """Ann Lee, of "Ann & Bob Lee" or "Ann Lee & Bob Ray". In "Ann E Van Lee" the E is an initial."""
    first, second = names.str.extract_groups(_JOINT).struct.unnest()
    is_initial = names.str.contains(rf"^\S+ \w (?:{_PARTICLES}) ") | first.is_null()
    whole = first.zip_with(first.str.contains(" "), first + " " + second.str.replace(r"^\S+ ", ""))
    return names.zip_with(is_initial, whole)


def _comma_after_family(values: pl.Series) -> pl.Series:
    """East Asian names with a comma after the family name.

    Without a space, the family name is the first character, or the first two of four or more.
    """
    return values.str.strip_chars().str.replace(r"^(?:(\S+)\s+(.+)|(..)(..+)|(.)(.+))$", "${1}${3}${5},${2}${4}${6}")


def _family_name_last(values: pl.Series) -> pl.Series:
    family, rest = extract(values, "^([^,]*)"), extract(values, ",(.*)").str.replace_all(",", " ", literal=True)
    return translate(rest + " " + translate(family, LETTERS), _WORDS)


def _without_affixes(values: pl.Series) -> tuple[pl.Series, pl.Series]:
    """The name's words without titles, degrees and generation; and that generation."""
    words = _words(values).str.replace(_TITLES, "").str.replace(_DEGREES, "")
    has_generation = words.str.contains(_GENERATION)
    generation = extract_where(words, has_generation, _GENERATION)
    name = where(words, has_generation, lambda some: some.str.replace(_GENERATION, "${2}"))
    return name, where(generation, has_generation, _generation)


def _words(values: pl.Series) -> pl.Series:
    values = values.str.replace(r"(?i)^\s*n/a\s*$", "unknown").str.replace(_MARKED_TITLES, "mr ")
    return simplify(values.str.replace_all(r"[&+/]", " & "), _WORDS)


def _generation(values: pl.Series) -> pl.Series:
    return simplify(values, LETTERS_AND_DIGITS).replace_strict(_GENERATIONS, default="")


def _finish(words: pl.Series) -> pl.Series:
    name = translate(words, LETTERS_AND_DIGITS)
    return mark_placeholders(name, name.is_in(_NON_NAMES))
