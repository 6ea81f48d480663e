"""The columns of `customer_360`, which follow from the project's tags. Queries are checked against them."""

from dataclasses import dataclass

from seamline.config.project import Project, TaggedTable
from seamline.config.tagged_tables import channels as channels  # FORWARD
from seamline.config.tagged_tables import namespaces as namespaces
from seamline.config.tagged_tables import tables_with as tables_with
from seamline.config.tagged_tables import tagged_columns as tagged_columns
from seamline.config.tags import ADDRESS_TAGS, split_tag
from seamline.config.tags import CHANNELS as CHANNELS  # FORWARD
from seamline.config.tags import consent_tags as consent_tags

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


def groups(project: Project) -> list[Group]:
    used = {split_tag(tag) for table in project.tagged_tables for tags in table.tags.values() for tag in tags}
    found = []
    for kind, members in _GROUPS.items():
        for label in sorted({"", *(parts.label for parts in used)}):
            present = {parts.base for parts in used if label in ("", parts.label)}
            if tags := tuple(tag for tag in members if tag in present):
                found.append(Group(kind, label, tags))
    return found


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
