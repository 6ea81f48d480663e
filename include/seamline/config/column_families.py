"""The registry of the customer 360's families of columns, and what can be asked of them without reading data."""

from abc import ABC, abstractmethod
from pkgutil import resolve_name

from seamline.config.project import Project

FAMILIES = [
    "seamline.profiles.families.contact_details:ContactDetails",
    "seamline.profiles.families.opt_outs:OptOuts",
    "seamline.profiles.families.orders:Orders",
]
"""In the order of their columns. They are found by name because they are built on lineage, which asks for them."""


class FamilySchema(ABC):
    """The columns that one family adds to a project's customer 360, and where they come from."""

    def __init__(self, project: Project) -> None:
        self.project = project

    @abstractmethod
    def columns(self) -> list[str]:
        """The columns that it adds. With none, the family is left out."""

    @abstractmethod
    def tables(self) -> set[str]:
        """The tagged tables that it reads."""

    def provenance_columns(self) -> list[str]:
        """Further columns, which say where its values came from. They go at the end of the table."""
        return []

    def chosen_from(self, column: str) -> list[tuple[str, str]]:
        """Each table and column that one of its columns takes values from; none if it computes them."""
        return []


def families(project: Project) -> list[FamilySchema]:
    """The families that add a column to this project's customer 360."""
    every = (resolve_name(name)(project) for name in FAMILIES)
    return [family for family in every if family.columns()]


def customer_360_columns(project: Project) -> list[str]:
    used = families(project)
    return [
        "person_id",
        *(column for family in used for column in family.columns()),
        *(column for family in used for column in family.provenance_columns()),
    ]


def customer_360_inputs(project: Project) -> list[str]:
    """The tagged tables that the customer 360 reads. It is made from all the stitched ones, whatever its columns."""
    stitched = {table.name for table in project.tagged_tables if table.is_stitched}
    return sorted(stitched.union(*(family.tables() for family in families(project))))
