"""The customer 360's settings. None is needed."""

from seamline.config.base import Model


class Profiles(Model):
    pass
