"""Properties of Seamline's own parsers. Each takes a seeded `random.Random`, and raises if it does not hold."""
