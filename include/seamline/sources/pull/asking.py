"""Builds an API courier's requests."""

import json
from collections.abc import Mapping
from datetime import datetime
from typing import Any

from seamline.config.apis import ApiCourier, fill, map_texts
from seamline.http import Request
from seamline.http.urls import with_parameters


def request_for(courier: ApiCourier, day: datetime, values: Mapping[str, Any], link: str | None = None) -> Request:
    """Each of `values` goes in the body if that has its name, and else in the query. A link is taken as it is."""
    url, parameters, headers, body = map_texts(
        [courier.url, courier.parameters, courier.headers, courier.body], lambda text: fill(text, day)
    )
    parameters |= {name: value for name, value in values.items() if not _put(body, name.split("."), value)}
    if isinstance(body, dict | list):
        body = json.dumps(body)
        if "content-type" not in map(str.lower, headers):
            headers["Content-Type"] = "application/json"
    content = None if body is None else body.encode()
    return Request(courier.method, link or with_parameters(url, parameters), headers, content)


def _put(node: Any, keys: list[str], value: Any) -> bool:
    if not isinstance(node, dict) or keys[0] not in node:
        return False
    if len(keys) > 1:
        return _put(node[keys[0]], keys[1:], value)
    node[keys[0]] = value
    return True
