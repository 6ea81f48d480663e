"""The two engines that run queries: Sail, inside this process, and Apache Spark."""

from datetime import datetime

from seamline.engine import EmbeddedEngine, Engine
from seamline.sql.engines.sail import SailSession
from seamline.sql.engines.session import Session
from seamline.sql.snapshot import Snapshot


def open_session(snapshot: Snapshot, now: datetime, engine: Engine) -> Session:
    """A session on the project's engine, in which `current_timestamp()` is `now`."""
    if isinstance(engine, EmbeddedEngine):
        return SailSession(snapshot, now)
    from seamline.sql.engines.cluster import ClusterSession

    return ClusterSession(snapshot, now, engine)
