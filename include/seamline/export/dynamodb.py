# ruff: noqa
from seamline.destinations.dynamodb.sender import _ITEM_BYTES, _KEY_BYTES  # FORWARD
