"""The columns of `customer_360`, which follow from the project's tags. Queries are checked against them."""

from dataclasses import dataclass

from seamline.config.project import Project, TaggedTable
from seamline.config.tags import ADDRESS_TAGS, split_tag

NAME_TAGS = ("title", "given-name", "middle-name", "surname", "generational-suffix", "full-name")
_GROUPS = {
    "name": NAME_TAGS,
    "email": ("email",),
    "phone": ("phone",),
    "address": ADDRESS_TAGS,
    "birthdate": ("birthdate",),
    "gender": ("gender",),
    "company": ("company",),
    "loyalty_id": ("loyalty-id",),
}
CHANNELS = {"email": "email", "sms": "phone"}
"""Each channel, and the tag of the address that it is sent to."""
ORDER_DATE = "txn-item/order-datetime"
AMOUNT_TAGS = ("txn-item/item-revenue", "txn-item/unit-revenue", "txn-item/item-subtotal", "txn-item/unit-subtotal")


@dataclass(frozen=True)
class Group:
    """Fields that come together from one record."""

    kind: str
    label: str
    """As in `email-work`. The group without a label falls back on those that have one."""
    tags: tuple[str, ...]
    """Without the label."""

    def column(self, tag: str) -> str:
        return "_".join(filter(None, (tag, self.label))).replace("-", "_")

    @property
    def source_columns(self) -> tuple[str, str]:
        """Where the table and the record key of the chosen record go."""
        return f"{self.column(self.kind)}_source", f"{self.column(self.kind)}_source_key"


def tagged_columns(table: TaggedTable, base: str, label: str | None = None) -> list[str]:
    """The table's columns that have this tag, with this label or else with any."""
    return [
        column
        for column, tags in table.tags.items()
        if any(parts.base == base and label in (None, parts.label) for parts in map(split_tag, tags))
    ]


def namespaces(table: TaggedTable) -> set[str]:
    """The NAME of each of the table's `fk-NAME` tags."""
    return {parts.label for tags in table.tags.values() for parts in map(split_tag, tags) if parts.base == "fk"}


def groups(project: Project) -> list[Group]:
    used = {split_tag(tag) for table in project.tagged_tables for tags in table.tags.values() for tag in tags}
    found = []
    for kind, members in _GROUPS.items():
        for label in sorted({"", *(parts.label for parts in used)}):
            present = {parts.base for parts in used if label in ("", parts.label)}
            if tags := tuple(tag for tag in members if tag in present):
                found.append(Group(kind, label, tags))
    return found


def consent_tags(channel: str) -> tuple[str, str]:
    return f"{channel}-opt/is-{channel}-opted-in", f"{channel}-opt/is-{channel}-opted-out"


def tables_with(project: Project, *tags: str) -> list[TaggedTable]:
    return [table for table in project.tagged_tables if any(tagged_columns(table, tag) for tag in tags)]


def channels(project: Project) -> list[str]:
    return [channel for channel in CHANNELS if tables_with(project, *consent_tags(channel))]


def order_tables(project: Project) -> list[TaggedTable]:
    return tables_with(project, "txn-item/order-id", ORDER_DATE, *AMOUNT_TAGS)


def order_columns(project: Project) -> list[str]:
    dated = ["first_order_datetime", "last_order_datetime", "rfm_recency"] if tables_with(project, ORDER_DATE) else []
    priced = ["lifetime_value", "rfm_monetary"] if tables_with(project, *AMOUNT_TAGS) else []
    names = [*dated, "order_count", "rfm_frequency", *priced] if order_tables(project) else []
    return sorted(names, key=lambda name: name.startswith("rfm"))


def sources(project: Project) -> list[str]:
    """The feeds and domain tables that the customer 360 reads."""
    consent = tables_with(project, *(tag for channel in CHANNELS for tag in consent_tags(channel)))
    stitched = [table for table in project.tagged_tables if table.is_stitched]
    return sorted({table.name for table in (*stitched, *consent, *order_tables(project))})


def columns(project: Project) -> list[str]:
    return [
        "person_id",
        *(group.column(tag) for group in groups(project) for tag in group.tags),
        *(f"{channel}_opted_out" for channel in channels(project)),
        *order_columns(project),
        *(name for group in groups(project) for name in group.source_columns),
    ]
