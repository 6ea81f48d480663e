"""Apache Spark on loopback: a standalone master, two workers and a Connect server, shared by all of tests/spark.

To keep one running between test runs, start `python -m tests.support.spark FOLDER` and set SEAMLINE_TEST_SPARK=FOLDER.
"""

import json
import os
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import asdict, dataclass
from pathlib import Path
from threading import Event

import psutil
import pytest

from tests.support.loopback import SERVERS, free_port, serving

_PYTHON = SERVERS / "spark/bin/python"
# For tests, which are over before the optimising compiler and parallel collection would pay for themselves.
_QUICK_JVM = "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC -XX:-UsePerfData"
_SMALL_DATA = {
    "spark.driver.extraJavaOptions": _QUICK_JVM,
    "spark.executor.extraJavaOptions": _QUICK_JVM,
    "spark.sql.shuffle.partitions": 2,
    "spark.shuffle.io.retryWait": "1s",
    "spark.sql.codegen.wholeStage": "false",
    "spark.sql.codegen.factoryMode": "NO_CODEGEN",
}


@dataclass(frozen=True)
class Worker:
    process: subprocess.Popen
    folder: Path

    def times_logged(self, text):
        """By its executor."""
        return sum(log.read_bytes().count(text.encode()) for log in self.folder.glob("*/*/stderr"))


@dataclass(frozen=True)
class SparkCluster:
    folder: str
    """Holds every log, and the event log."""
    master_port: int
    port: int

    @property
    def url(self):
        return f"sc://127.0.0.1:{self.port}"

    @property
    def master(self):
        return f"spark://127.0.0.1:{self.master_port}"

    def mentions(self, text):
        """The files that hold this text, among all that the cluster has written: logs, event logs and shuffles."""
        found = []
        for path in Path(self.folder).rglob("*"):
            with suppress(FileNotFoundError, IsADirectoryError):
                found += [path] * (text.encode() in path.read_bytes())
        return found

    @contextmanager
    def worker(self):
        """One more worker, with one core."""
        port = free_port()
        options = ["--host", "127.0.0.1", "--port", port, "--webui-port", 0, "--cores", 1, "--memory", "8g"]
        work = Path(self.folder, "work", str(port))
        with self._daemon(
            port, "org.apache.spark.deploy.worker.Worker", *options, "--work-dir", work, self.master
        ) as process:
            yield Worker(process, work)

    @contextmanager
    def losing_a_worker(self, at_task):
        """The block runs with one more worker, which is killed as it starts this task."""
        finished, deadline = Event(), time.monotonic() + 300

        def kill(worker):
            while worker.times_logged("Running task") < at_task and not finished.is_set():
                time.sleep(0.02)
            kill_with_children(worker.process)
            return not finished.is_set()

        with self.worker() as doomed, ThreadPoolExecutor(1) as pool:
            while not doomed.times_logged("Starting executor ID"):
                assert time.monotonic() < deadline
                time.sleep(0.1)
            was_killed = pool.submit(kill, doomed)
            try:
                yield
            finally:
                finished.set()
        assert was_killed.result()

    @contextmanager
    def _daemon(self, port, *arguments):
        (home,) = SERVERS.glob("spark/lib/*/site-packages/pyspark")
        variables = {
            "SPARK_HOME": str(home),
            "SPARK_LOCAL_IP": "127.0.0.1",
            "SPARK_LOCAL_DIRS": f"{self.folder}/local",
            "SPARK_DAEMON_MEMORY": "1g",
            "SPARK_DAEMON_JAVA_OPTS": f"{_QUICK_JVM} -Dspark.master.rest.enabled=false",
            "PYSPARK_PYTHON": str(_PYTHON),
            "PYSPARK_DRIVER_PYTHON": str(_PYTHON),
            "AIRFLOW_HOME": f"{self.folder}/airflow",
            "AWS_EC2_METADATA_DISABLED": "true",
            "POLARS_MAX_THREADS": "1",
            "NO_GCE_CHECK": "true",
        }
        with serving([home / "bin/spark-class", *arguments], port, Path(self.folder), **variables) as process:
            try:
                yield process
            finally:
                kill_with_children(process)


def kill_with_children(process):
    with suppress(psutil.NoSuchProcess):
        parent = psutil.Process(process.pid)
        for each in [parent, *parent.children(recursive=True)]:
            with suppress(psutil.NoSuchProcess):
                each.kill()


@contextmanager
def running_cluster(folder, tuning=_SMALL_DATA):
    assert _PYTHON.exists(), "Spark is missing: run tests/install-servers"
    (folder / "events").mkdir(parents=True)
    cluster = SparkCluster(str(folder), free_port(), free_port())
    settings = {
        "spark.connect.grpc.binding.address": "127.0.0.1",
        "spark.connect.grpc.binding.port": cluster.port,
        "spark.driver.host": "127.0.0.1",
        "spark.ui.enabled": "false",
        "spark.eventLog.enabled": "true",
        "spark.eventLog.dir": folder / "events",
        "spark.eventLog.compress": "false",
        "spark.eventLog.rolling.enabled": "false",
        "spark.locality.wait": 0,
        **tuning,
    }
    master = ["org.apache.spark.deploy.master.Master", "--host", "127.0.0.1", "--port", cluster.master_port]
    server = ["org.apache.spark.deploy.SparkSubmit", "--master", cluster.master]
    server += [word for name, value in settings.items() for word in ("--conf", f"{name}={value}")]
    server += ["--class", "org.apache.spark.sql.connect.service.SparkConnectServer"]
    with ExitStack() as running:
        running.enter_context(cluster._daemon(cluster.master_port, *master, "--webui-port", 0))
        for _ in range(2):
            running.enter_context(cluster.worker())
        running.enter_context(cluster._daemon(cluster.port, *server))
        yield cluster


@pytest.fixture(scope="session")
def spark_cluster(tmp_path_factory):
    """Give a project `engine: {spark_cluster.url}`."""
    if folder := os.environ.get("SEAMLINE_TEST_SPARK"):
        yield SparkCluster(**json.loads(Path(folder, "cluster.json").read_text()))
        return
    with running_cluster(tmp_path_factory.mktemp("spark")) as cluster:
        yield cluster
        from seamline.engine.spark.session import close_sessions

        close_sessions()


@pytest.hookimpl(optionalhook=True)
def pytest_xdist_make_scheduler(config, log):
    """Send all of tests/spark to one process, so that the cluster starts once."""
    from xdist.scheduler import LoadFileScheduling

    class SparkTogether(LoadFileScheduling):
        def _split_scope(self, nodeid):
            return "tests/spark" if nodeid.startswith("tests/spark/") else super()._split_scope(nodeid)

    return SparkTogether(config, log) if config.getvalue("dist") == "loadfile" else None


if __name__ == "__main__":
    signal.signal(signal.SIGTERM, lambda *_: sys.exit())
    with running_cluster(Path(sys.argv[1]).resolve()) as started:
        Path(started.folder, "cluster.json").write_text(json.dumps(asdict(started)))
        print(started.url, flush=True)
        signal.pause()
