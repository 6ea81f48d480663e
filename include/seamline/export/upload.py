# ruff: noqa
import seamline.destinations.files.sender  # FORWARD
