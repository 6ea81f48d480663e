"""Which of a table's columns say whose a row is."""

import re
from dataclasses import dataclass, field

from seamline.config.events import EVENTS, USER_ID
from seamline.config.project import Project, tables_with
from seamline.config.tags import CHANNELS, consent_tags, split_tag

PERSON = "person"
DEVICE = "device"
_OTHER_PARTY = re.compile(
    r"recipient|gift|friend|(?<!p)refer(?!ence)|spouse|partner|emergency|agent|assignee|manager|staff"
    r"|(?<![a-z])(?:b?cc|rep)(?![a-z])"
)
_DETAIL = re.compile(r"name|address|street|phone|mobile|mail|birth")
_GIVEN_NAME = re.compile(r"(?:first|given|fore|full|customer)?[\W_]?name")
_PERSON_COLUMNS = {"identity_changes": ("old_id", "new_id"), "possible_matches": ("person_id", "other_person_id")}
_NAMING_OTHERS = {"possible_matches": ("record_key", "person_id", "other_record_key", "other_person_id")}


@dataclass(frozen=True)
class Roles:
    """What a table's columns tell of whose a row is."""

    table: str
    country: str
    """The project's."""
    key: tuple[str, ...] = ()
    updated: tuple[str, ...] = ()
    is_stitched: bool = False
    owners: dict[str, str] = field(default_factory=dict)
    """The columns that hold the id of a row's person, each with the kind of that id."""
    references: dict[str, str] = field(default_factory=dict)
    """Further columns of those kinds, which name somebody else: a gift's recipient, say."""
    contacts: dict[str, str] = field(default_factory=dict)
    """Columns, or an event's traits, that are tagged `email` or `phone`."""
    given_names: tuple[str, ...] = ()
    full_names: tuple[str, ...] = ()
    country_column: str | None = None
    device: str | None = None
    traits: str | None = None
    may_opt_out: bool = False
    """Whether its rows may hold opt-outs, directly or through a SQL table."""

    @property
    def key_kind(self) -> str:
        """The kind under which the suppression list has this table's keys."""
        return f"record {self.table}"


def party_of(column: str) -> str:
    """The word that says that a column is about somebody besides the row's own person, if it has one."""
    return found[0] if (found := _OTHER_PARTY.search(column.lower())) else ""


def is_about(party: str, column: str) -> bool:
    """Whether a column holds a detail of that party: `recipient_name` does, and `gift_amount` does not."""
    return party_of(column) == party and bool(_DETAIL.search(column.lower()))


def may_be_a_name(column: str) -> bool:
    return bool(_GIVEN_NAME.fullmatch(column.lower()))


def roles_of(project: Project, table: str, key: tuple[str, ...] = ()) -> Roles:
    """The roles of a table's columns. `key` is used only if the table has left the project."""
    tagged = next((each for each in project.tagged_tables if each.name == table), None)
    declared = project.feeds.get(table) or project.event_tables.get(table) or project.tables.get(table)
    tags = dict(tagged.tags) if tagged else {}
    is_of_events = table in project.event_tables or (table == EVENTS and bool(project.events))
    if project.events and is_of_events:
        tags = project.events.trait_tags | {USER_ID: (project.events.user_id_tag,)}
    bases = [(column, split_tag(tag).base, tag) for column, own in tags.items() for tag in own]

    # Only a key that a stitched table has can be a person's: `fk-store` is not.
    personal = {tag for each in project.tagged_tables if each.is_stitched for own in each.tags.values() for tag in own}
    ids = {column: tag for column, base, tag in bases if base in ("fk", "loyalty-id") and tag in personal}
    stating = {each.name for channel in CHANNELS for each in tables_with(project, *consent_tags(channel))}
    is_stitched = bool(tagged and tagged.is_stitched)
    firsts = {kind: column for column, kind in reversed(ids.items())}
    owners = ids if is_stitched else {column: kind for kind, column in firsts.items()}
    return Roles(
        table,
        project.country,
        declared.key if declared else key,
        project.feeds[table].updated if table in project.feeds else (),
        is_stitched,
        dict.fromkeys(_PERSON_COLUMNS.get(table, ("person_id",)), PERSON) | owners,
        {column: kind for column, kind in ids.items() if column not in owners}
        | dict.fromkeys(_NAMING_OTHERS.get(table, ()), PERSON),
        {column: base for column, base, _ in bases if base in ("email", "phone")},
        tuple(column for column, base, _ in bases if base == "given-name"),
        tuple(column for column, base, _ in bases if base == "full-name"),
        next((column for column, base, _ in bases if base == "country"), None),
        "anonymousId" if is_of_events else None,
        "traits" if is_of_events else None,
        table in stating or bool(stating - project.feeds.keys()),
    )
