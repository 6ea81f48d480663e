from seamline.config.templates import Pattern, pattern_for_day  # FORWARD

__all__ = ["Pattern", "pattern_for_day"]
