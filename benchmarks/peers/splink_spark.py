# /// script
# dependencies = ["splink==5.0.0", "nicknames", "pyarrow", "pyspark==4.2.0"]
# ///
"""splink_retail.py's model on Splink's Spark backend: splink_spark.py DATA.parquet FOLDER

Two things favour it: DuckDB cleans the records, and Spark runs in one process. It writes `people` and `events` in
FOLDER, and prints the seconds that it took once Spark was up.
"""

import os
import sys
import time
from pathlib import Path

from pyspark.sql import SparkSession
from splink import SparkAPI
from splink.backends.spark import similarity_jar_location
from splink_retail import clean, connect, resolve, tuned


def main(path, folder):
    os.environ["SPARK_LOCAL_IP"] = "127.0.0.1"
    Path(folder, "events").mkdir()
    settings = {
        "spark.jars": similarity_jar_location(),
        "spark.driver.memory": "8g",
        "spark.driver.host": "127.0.0.1",
        "spark.ui.enabled": "false",
        "spark.local.dir": folder,
        "spark.sql.warehouse.dir": f"{folder}/warehouse",
        "spark.sql.shuffle.partitions": 5 * os.cpu_count(),
        "spark.default.parallelism": 5 * os.cpu_count(),
        "spark.eventLog.enabled": "true",
        "spark.eventLog.dir": f"{folder}/events",
        "spark.eventLog.compress": "false",
        "spark.eventLog.rolling.enabled": "false",
    }
    with SparkSession.builder.master("local[*]").config(map=settings).getOrCreate() as spark:
        spark.sparkContext.setCheckpointDir(f"{folder}/checkpoints")
        started = time.perf_counter()
        db = connect()
        db.read_parquet(path).create_view("raw")
        clean(db).write_parquet(f"{folder}/cleaned.parquet")
        people = SparkAPI(spark_session=spark).register(spark.read.parquet(f"{folder}/cleaned.parquet"))
        clusters = resolve(people, tuned("arrays_overlap", "jaro_winkler", "levenshtein"))
        clusters.as_spark_dataframe().selectExpr("record_id", "cluster_id as person_id").write.parquet(
            f"{folder}/people"
        )
        print(time.perf_counter() - started)


if __name__ == "__main__":
    main(*sys.argv[1:])
