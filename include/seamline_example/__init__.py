"""A small retailer: its project, and a generator of its drops."""

from pathlib import Path

PROJECT_FOLDER = Path(__file__).parent
