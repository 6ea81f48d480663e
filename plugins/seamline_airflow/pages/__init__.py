"""Seamline's pages in Airflow's UI. Every Airflow process imports this file, so it imports nothing of weight."""

import asyncio
from importlib import import_module
from typing import Any


class Pages:
    """An ASGI app that loads the real one at its first request: in the API server only, and after any fork."""

    _app: Any = None

    async def __call__(self, scope: Any, receive: Any, send: Any) -> None:
        self._app = self._app or (await asyncio.to_thread(import_module, f"{__name__}.app")).app
        await self._app(scope, receive, send)
