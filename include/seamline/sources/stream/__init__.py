"""Events that are posted to `seamline serve`: accepted, kept in the lake, and fetched by the next run."""
