"""The groups of contact details that are taken whole from one record, such as the lines of an address."""

from dataclasses import dataclass

from seamline.config.project import Project
from seamline.config.sections import FieldGroup
from seamline.config.tags import ADDRESS_TAGS, split_tag

_TAGS: dict[FieldGroup, tuple[str, ...]] = {
    "name": ("title", "given-name", "middle-name", "surname", "generational-suffix", "full-name"),
    "email": ("email",),
    "phone": ("phone",),
    "address": ADDRESS_TAGS,
    "birthdate": ("birthdate",),
    "gender": ("gender",),
    "company": ("company",),
    "loyalty_id": ("loyalty-id",),
}


@dataclass(frozen=True)
class Group:
    """Fields that come together from one record."""

    kind: FieldGroup
    label: str
    """The `work` of `email-work`. The group without a label falls back on those that have one."""
    tags: tuple[str, ...]
    """The tags that the project uses, without the label."""

    def column(self, tag: str) -> str:
        return "_".join(filter(None, (tag, self.label))).replace("-", "_")

    @property
    def provenance_columns(self) -> tuple[str, str]:
        """The columns for the table and the key of the chosen record."""
        return f"{self.column(self.kind)}_source", f"{self.column(self.kind)}_source_key"


def field_groups(project: Project) -> list[Group]:
    """The groups that the project's tags fill."""
    used = {split_tag(tag) for table in project.tagged_tables for tags in table.tags.values() for tag in tags}
    found = []
    for kind, members in _TAGS.items():
        for label in sorted({"", *(parts.label for parts in used)}):
            present = {parts.base for parts in used if label in ("", parts.label)}
            if tags := tuple(tag for tag in members if tag in present):
                found.append(Group(kind, label, tags))
    return found
