"""What `seamline check` finds beyond the project file's own form. It imports no data library."""

from seamline.config.problems import Problem
from seamline.config.project import Project
from seamline.connections import Connections
from seamline.consent import check as consent_check
from seamline.export import check as export_check
from seamline.pgp import checks as pgp_checks
from seamline.privacy import check as privacy_check
from seamline.profiles import check as profiles_check
from seamline.sql import check as sql_check


def deeper_problems(project: Project, connections: Connections) -> tuple[list[Problem], list[str]]:
    """Problems and warnings in the project's SQL, exports and keys."""
    key_problems, warnings = pgp_checks.problems(project, connections)
    checks = (sql_check, profiles_check, consent_check, export_check)
    found = [problem for check in checks for problem in check.problems(project)]
    return [*found, *key_problems], warnings + ([] if found else privacy_check.warnings(project))
