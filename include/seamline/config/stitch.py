"""Stitch's settings. None is needed."""

from seamline.config.base import Model


class Stitch(Model):
    pass
