"""Who may be contacted: statements are read from tagged tables, kept, matched with people, and resolved to answers."""
