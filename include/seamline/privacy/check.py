"""Finds the feeds that seem to hold people's data, and that nothing ties to a person. It imports no data library."""

import re

from seamline.config.events import EVENTS
from seamline.config.project import Project
from seamline.privacy.lineage import feeds_with_keys, meanings

_PERSONAL = re.compile(
    r"customer|^cust|client|member|account|user|guest|buyer|contact|subscriber|loyalty|person|recipient|ship_?to"
    r"|e_?mail|phone|mobile"
    r"|^(?:first|last|given|family|full|fore|sur)?_?name$|address|street|birth|^dob$|order|ticket|booking|invoice"
)


def unreachable_feeds(project: Project) -> dict[str, str]:
    """Each such feed, with what an erasure leaves in it and what to do about that."""
    if not any(each.is_stitched for each in project.tagged_tables):
        return {}
    found, tagged = meanings(project), {each.name: each for each in project.tagged_tables}
    reached = feeds_with_keys(project) | {name for name, meaning in found.items() if meaning.has_key}
    reached |= {name for name, feed in project.feeds.items() if "person_id" in feed.columns}
    reached |= {project.privacy.requests.feed} if project.privacy.requests else set()
    reached |= {EVENTS} if project.events else set()
    faults = {}
    for name, feed in project.feeds.items():
        columns = [column.lower() for column in feed.columns]
        is_source = name in found and bool(found[name].profiles)
        is_tagged = name in tagged and any(tag.startswith("txn-") for own in tagged[name].tags.values() for tag in own)
        if name not in reached and (is_source or is_tagged or any(map(_PERSONAL.search, columns))):
            signs = "email or phone, or their name and street" if feed.key else "email or phone"
            faults[name] = (
                f"erasure can reach only the rows of `{name}` that have a person's {signs}, since no key ties its rows "
                "to people. If they are people's, tag its customer column `fk-NAME`, or join it to a feed that has one "
                "in a tagged SQL table."
            )
    return faults


def warnings(project: Project) -> list[str]:
    return list(unreachable_feeds(project).values())
