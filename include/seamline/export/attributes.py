# ruff: noqa
from seamline.destinations.dynamodb.attributes import MOST_DEPTH  # FORWARD
