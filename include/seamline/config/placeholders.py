"""What systems write where they have no value. All in lower case."""

NON_VALUES = ("unknown", "none", "null", "nil", "undefined", "na", "notavailable", "notprovided", "declined", "refused")
NON_KEYS = (
    *(*NON_VALUES, "n/a", "nan", "anonymous", "guest", "(null)", "[object object]", "\\n", "-", "-1", "?"),
    *("true", "false", "(not set)", "not_authenticated", "id", "userid", "user_id", "anonymousid", "anonymous_id"),
)
ONLY_ZEROS = r"^0[0-]*$"
