"""The step that tells recipients of opt-outs and erasures when a held feed or Stitch keeps the exports from running."""

from seamline.config.plan import exports_with_removals
from seamline.consent.tables import consent_tables
from seamline.context import Context, Outcome, counted
from seamline.errors import SeamlineError
from seamline.export.history.baselines import has_baselines
from seamline.export.history.log import ExportLog
from seamline.export.step import export_removals
from seamline.sql.lineage import Lineage
from seamline.sql.tables.builder import build_domain, build_tables
from seamline.tagged_rows import TaggedReader


def send_removals(context: Context) -> Outcome:
    project, warnings = context.project, []
    names = [name for name in exports_with_removals(project) if has_baselines(ExportLog(context, name))]
    if names and project.consent_tables:
        # The other feeds have loaded, and their opt-outs have yet to reach the answers.
        warnings += build_domain(context).warnings
        warnings += build_tables(context, Lineage(project), [], consent_tables(context, TaggedReader)).warnings
    removed, failures = {}, []
    for name in names:
        try:
            removed[name] = export_removals(context, name)
        except SeamlineError as error:  # The other recipients are told all the same.
            failures.append(error)
    if failures:
        raise failures[0]
    sent = ", ".join(f"{counted(count, 'removal')} for `{name}`" for name, count in removed.items() if count)
    summary = f"sent {sent}, and nothing else" if sent else "nobody has to be removed"
    return Outcome(summary, {"removed": sum(removed.values())}, warnings)
