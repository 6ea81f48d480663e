"""The tables that are derived from others: those of SQL files, and the customer 360."""
