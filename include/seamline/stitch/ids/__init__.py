"""Person ids, which last from one run to the next."""
