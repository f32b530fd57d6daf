"""Run the Python package's examples on local workers. Linux only.

scale       rows a second on one Spark worker with a core, and on two, start-up aside
spark, ray  kill a worker during the example, and check that each row comes once, with its own vector

Ray probes outside addresses, so give it a network that has only loopback:

    unshare -rn sh -c 'ip link set lo up && python benches/peers/clusters.py ray zoo/minilm'
"""

import argparse
import contextlib
import os
import signal
import subprocess
import sys
import tempfile
import time
import warnings
from pathlib import Path

import inferry
import numpy as np
import psutil
import pyarrow as pa
import pyarrow.parquet as pq
import pyspark
from pyspark.sql import SparkSession
from text_peers import paragraphs

EXAMPLES = Path(__file__).parents[2] / "crates/inferry-python/examples"
SPARK = "--conf spark.ui.enabled=false --conf spark.ui.showConsoleProgress=false --conf spark.driver.host=127.0.0.1"


def use_local_cluster(scratch: Path, workers: int) -> None:
    home = Path(tempfile.mkdtemp(dir=scratch))  # Workers write under Spark's home, so this one is made of links.
    for part in ("bin", "jars", "python"):
        (home / part).symlink_to(Path(pyspark.__file__).parent / part)
    os.environ.update(
        SPARK_HOME=str(home),
        SPARK_LOCAL_DIRS=str(scratch),
        SPARK_LOCAL_IP="127.0.0.1",
        SPARK_LOCAL_HOSTNAME="127.0.0.1",
        SPARK_SCALA_VERSION="2.13",
        PYSPARK_PYTHON=sys.executable,
        PYSPARK_SUBMIT_ARGS=f"--master local-cluster[{workers},1,1024] {SPARK} pyspark-shell",
        PYTHONWARNINGS="ignore",
        RAY_USAGE_STATS_ENABLED="0",
    )


def scale(model: Path, scratch: Path) -> bool:
    sys.path.append(str(EXAMPLES))
    from embed_with_spark import with_vectors

    rates, embedder = [], inferry.Embedder(model)
    use_local_cluster(scratch, 1)
    for workers in (1, 2):
        with SparkSession.builder.master(f"local-cluster[{workers},1,1024]").getOrCreate() as spark:
            texts = spark.read.parquet(str(scratch / "texts.parquet"))
            # The first job starts the Python workers, and has the JVM compile its code.
            for table in [texts.limit(200).repartition(8), texts.union(texts).repartition(2)]:
                rows, start = table.cache().count(), time.perf_counter()
                with_vectors(table, embedder).write.format("noop").mode("overwrite").save()
            rates.append(rows / (time.perf_counter() - start))
    print(f"one worker: {rates[0]:.0f} rows/s; two: {rates[1]:.0f}; {rates[1] / rates[0]:.2f} times")
    return rates[1] >= 1.6 * rates[0]


def busy_worker(driver: int) -> int | None:
    """A descendant of the driver that has loaded Inferry and is computing."""
    for process in psutil.Process(driver).children(recursive=True):
        with contextlib.suppress(OSError, psutil.Error):
            if "inferry/_native" in Path(f"/proc/{process.pid}/maps").read_text() and process.cpu_percent(0.2) > 30:
                return process.pid
    return None


def survives(engine: str, model: Path, scratch: Path, texts: list[str]) -> bool:
    use_local_cluster(scratch, 2)
    command = [sys.executable, EXAMPLES / f"embed_with_{engine}.py", scratch / "texts.parquet", scratch / "out", "--model", model]
    with subprocess.Popen([*map(str, command), *(["--cpus=3"] if engine == "ray" else [])]) as job:
        worker = None
        # One that is busy at two looks is in the middle of its rows.
        while (now := busy_worker(job.pid)) is None or now != worker:
            if job.poll() is not None:
                sys.exit("the job ended before a worker could be killed")
            worker = now
            time.sleep(1.5)
        os.kill(now, signal.SIGKILL)
    table = pq.read_table(scratch / "out").sort_by("row")
    is_whole = table["row"].to_pylist() == list(range(len(texts)))
    error = np.abs(np.array(table["vector"].to_pylist()) - inferry.Embedder(model).embed(texts)).max() if is_whole else np.inf
    print(f"{engine}: a worker was killed; each of {len(texts)} rows once: {is_whole}; largest error {error:.1e}")
    return job.returncode == 0 and error < 1e-4


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("scenario", choices=["scale", "spark", "ray"])
    parser.add_argument("model", type=Path)
    args, texts = parser.parse_args(), paragraphs()
    warnings.simplefilter("ignore", inferry.TruncationWarning)
    with tempfile.TemporaryDirectory() as folder:
        scratch, model = Path(folder), args.model.resolve()
        pq.write_table(pa.table({"row": range(len(texts)), "text": texts}), scratch / "texts.parquet")
        return 0 if (scale(model, scratch) if args.scenario == "scale" else survives(args.scenario, model, scratch, texts)) else 1


if __name__ == "__main__":
    sys.exit(main())
