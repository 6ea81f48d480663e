"""Which of a table's columns say whose a row is."""

from dataclasses import dataclass, field

from seamline.config.events import EVENTS, USER_ID
from seamline.config.project import Project, tables_with
from seamline.config.tags import CHANNELS, consent_tags, split_tag

PERSON = "person"
SHARED_PERSON = "person in part"
"""The kind of an erased person's id that was also that of records which were spared."""
DEVICE = "device"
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
    surnames: tuple[str, ...] = ()
    streets: tuple[str, ...] = ()
    tagged: tuple[str, ...] = ()
    links: tuple[tuple[str, ...], ...] = ()
    """The sets of columns from which a query computes a person's key, or by which it joins a row to a person's."""
    children: tuple[tuple[str, tuple[str, ...]], ...] = ()
    """For each feed whose rows a query joins to this one's, its `link_kind` and the columns here that it equals."""

    @property
    def key_kind(self) -> str:
        """The kind under which the suppression list has this table's keys."""
        return f"record {self.table}"


def link_kind(table: str, columns: tuple[str, ...]) -> str:
    """The kind under which the suppression list has the values of these columns in a person's rows."""
    return f"columns {table} {','.join(columns)}"


def roles_of(project: Project, table: str, key: tuple[str, ...] = ()) -> Roles:
    """The roles of a table's columns. `key` is used only if the table has left the project."""
    from seamline.privacy.lineage import FeedMeaning, meanings, personal_tags  # Most loads need no SQL parser.

    tagged = next((each for each in project.tagged_tables if each.name == table), None)
    declared = project.feeds.get(table) or project.event_tables.get(table) or project.tables.get(table)
    tags = dict(tagged.tags) if tagged else {}
    is_of_events = table in project.event_tables or (table == EVENTS and bool(project.events))
    if project.events and is_of_events:
        tags = project.events.trait_tags | {USER_ID: (project.events.user_id_tag,)}
    bases = [(column, split_tag(tag).base, tag) for column, own in tags.items() for tag in own]

    personal = personal_tags(project)
    ids = {column: tag for column, base, tag in bases if base in ("fk", "loyalty-id") and tag in personal}
    stating = {each.name for channel in CHANNELS for each in tables_with(project, *consent_tags(channel))}
    is_stitched = bool(tagged and tagged.is_stitched)
    firsts = {kind: column for column, kind in reversed(ids.items())}
    owners = ids if is_stitched else {column: kind for kind, column in firsts.items()}
    meaning = FeedMeaning() if is_stitched else meanings(project).get(table, FeedMeaning())
    owners |= {column: kind for column, kind in meaning.owners.items() if column not in ids}
    links = {each.columns for each in meaning.derived} | {each.columns for each in meaning.parents}

    def columns(tag: str) -> tuple[str, ...]:
        return (*(column for column, base, _ in bases if base == tag), *meaning.tagged(project, tag))

    return Roles(
        table,
        project.country,
        declared.key if declared else key,
        project.feeds[table].updated if table in project.feeds else (),
        is_stitched,
        dict.fromkeys(_PERSON_COLUMNS.get(table, ("person_id",)), PERSON) | owners,
        {column: kind for column, kind in ids.items() if column not in owners}
        | dict.fromkeys(_NAMING_OTHERS.get(table, ()), PERSON),
        {column: kind for kind in ("email", "phone") for column in columns(kind)},
        columns("given-name"),
        columns("full-name"),
        next(iter(columns("country")), None),
        "anonymousId" if is_of_events else None,
        "traits" if is_of_events else None,
        table in stating or bool(stating - project.feeds.keys()),
        surnames=columns("surname"),
        streets=columns("address"),
        tagged=tuple(tags),
        links=tuple(sorted(links)),
        children=tuple(
            (link_kind(child, parent.columns), parent.key)
            for child, own in meanings(project).items()
            for parent in own.parents
            if parent.feed == table
        ),
    )
