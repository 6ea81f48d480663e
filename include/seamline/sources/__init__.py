"""Waits for what couriers bring, and lands it in the lake as it was received."""
