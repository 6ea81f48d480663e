"""The demo's Airflow, in a process of its own: runs the Dag for each day named on stdin, and answers with its state."""

import os
import runpy
import sys
from datetime import UTC, date, datetime, time


def main(dag_file: str) -> None:
    # Airflow logs to stdout, so that joins stderr in the log, and the answers keep the pipe to themselves.
    answers = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)

    from airflow.utils.db import initdb

    initdb()
    dag = runpy.run_path(dag_file)["dag"]
    for line in sys.stdin:
        day = date.fromisoformat(line.strip())
        run = dag.test(logical_date=datetime.combine(day, time(), UTC), run_conf={"day": str(day)})
        print(str(run.state), file=answers, flush=True)


if __name__ == "__main__":
    main(sys.argv[1])
