"""The part of a file-drop sensor that runs in Airflow's triggerer."""

import asyncio
import time
from collections.abc import AsyncIterator
from datetime import date
from pathlib import Path
from typing import Any

from airflow.triggers.base import BaseTrigger, TriggerEvent

from seamline.config.loader import load_project
from seamline.errors import SeamlineError, TransientError, explaining_outages
from seamline.sources.files import drop_settings
from seamline_airflow.connections import AirflowConnections


class FileDropTrigger(BaseTrigger):
    """Fires when the files are there, the deadline has passed, or looking fails for good. The task tells which."""

    def __init__(self, project: str, feed: str, courier: str, day: str, deadline: float) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self.project, self.feed, self.courier, self.day, self.deadline = project, feed, courier, day, deadline

    def serialize(self) -> tuple[str, dict[str, Any]]:
        arguments = {name: getattr(self, name) for name in ("project", "feed", "courier", "day", "deadline")}
        return f"{__name__}.FileDropTrigger", arguments

    async def run(self) -> AsyncIterator[TriggerEvent]:
        # Stores block, and some refuse to open inside a running event loop.
        while time.time() < self.deadline and (pause := await asyncio.to_thread(self._look)) is not None:
            await asyncio.sleep(min(pause, self.deadline - time.time()))
        yield TriggerEvent({"day": self.day})

    def _look(self) -> float | None:
        """The seconds until the next look, if one is needed."""
        from seamline.context import Context
        from seamline.sources.files.listing import has_arrived

        try:
            project = load_project(Path(self.project))
            context = Context(project, AirflowConnections(), date.fromisoformat(self.day))
            with explaining_outages():
                if has_arrived(context, self.feed, self.courier):
                    return None
        except TransientError as error:
            self.log.warning("%s", error)
        except SeamlineError:
            return None
        return drop_settings(project, self.courier).poll.total_seconds()
