"""Starts a Spark session, and leaves nothing running when it ends."""

import importlib.util
import os
import re
import shutil
import signal
import subprocess
import sys
import tempfile
import threading
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from dataclasses import dataclass
from typing import TYPE_CHECKING

from sortyard.errors import JobError

if TYPE_CHECKING:
    from pyspark.sql import SparkSession

TARGETS = "sail, local[N], local-cluster[N,CORES,MB], spark://HOST:PORT or sc://HOST:PORT"

_LEAN_JAVA = "-XX:+NeverActAsServerClassMachine -XX:TieredStopAtLevel=1 -XX:ReservedCodeCacheSize=128m -Xms128m -Xmn48m"
"""Picks the serial collector, which grows the heap only for live data, but yields to one that the user has chosen."""
_LEAN = {
    "spark.driver.defaultJavaOptions": _LEAN_JAVA,
    "spark.executor.defaultJavaOptions": _LEAN_JAVA,
    "spark.buffer.pageSize": "4m",
    "spark.shuffle.spill.maxSizeInBytesForSpillThreshold": "48m",
    "spark.hadoop.parquet.block.size": str(32 << 20),
    "spark.sql.execution.arrow.maxBytesPerBatch": "4m",
    "spark.sql.shuffle.partitions": "8",
}
"""For a Spark on this machine, whose processes share its memory. It waits on the endpoint, so spills cost little."""


@dataclass(frozen=True)
class Cluster:
    spark: "SparkSession"
    slots: int
    """How many tasks can run at once, at the cluster's largest."""
    one_process: bool = False
    """Sail runs all partitions at once as threads, so more than one gains nothing."""
    remote: bool = False


def start_cluster(target: str = "sail") -> AbstractContextManager[Cluster]:
    """Refuses a bad target at once, and starts Spark when it is entered."""
    if not re.fullmatch(r"sail|local(\[(\d+|\*)(,\d+)?\])?|local-cluster\[\d+,\d+,\d+\]|(spark|sc)://.+", target):
        raise JobError(f"--spark: use {TARGETS}")
    if not all(importlib.util.find_spec(name) for name in ("pyspark", "pysail")[: 1 + (target == "sail")]):
        raise JobError("Spark is not installed; install sortyard with its `local` extra")
    return _running(target)


@contextmanager
def _running(target: str) -> Iterator[Cluster]:
    with ExitStack() as stack:
        with _keeping_ctrl_c():
            if target == "sail":
                cluster = Cluster(_connect(stack, _start_sail(stack)), slots=1, one_process=True)
            elif target.startswith("sc://"):
                cluster = Cluster(_connect(stack, target), slots=2, remote=True)
            else:
                cluster = _start_classic(stack, target)
        yield cluster


@contextmanager
def _keeping_ctrl_c() -> Iterator[None]:
    # Sail and PySpark each install a handler of their own, under which a run would go on spending.
    handler = signal.getsignal(signal.SIGINT)
    try:
        yield
    finally:
        if handler is not None and threading.current_thread() is threading.main_thread():
            signal.signal(signal.SIGINT, handler)


def _start_sail(stack: ExitStack) -> str:
    os.environ.setdefault("RUST_LOG", "error")
    from pysail.spark import SparkConnectServer

    server = SparkConnectServer()
    server.start()
    stack.callback(lambda: server.running and server.stop())
    return "sc://{}:{}".format(*server.listening_address or ())


def _connect(stack: ExitStack, url: str) -> "SparkSession":
    from pyspark.sql import SparkSession

    spark = SparkSession.builder.remote(url).create()
    stack.callback(spark.stop)
    spark.range(1).collect()
    return spark


def _start_classic(stack: ExitStack, master: str) -> Cluster:
    from pyspark import SparkContext
    from pyspark.sql import SparkSession

    if not (shutil.which("java") or os.environ.get("JAVA_HOME")):
        raise JobError("--spark: Apache Spark needs Java 17 or later; install it, or use `--spark sail`")
    os.environ.pop("SPARK_CONNECT_MODE_ENABLED", None)  # PySpark leaves it set after a Spark Connect session.
    remote = master.startswith("spark://")
    builder = SparkSession.builder.master(master).appName("sortyard")
    settings = {"spark.ui.enabled": "false", "spark.ui.showConsoleProgress": "false", "spark.log.level": "ERROR"}
    if not remote:
        os.environ.setdefault("SPARK_LOCAL_IP", "127.0.0.1")
        os.environ.setdefault("PYSPARK_PYTHON", sys.executable)
        scratch = stack.enter_context(tempfile.TemporaryDirectory(ignore_cleanup_errors=True))
        settings |= _LEAN | {"spark.local.dir": scratch}
    slots = None
    if master.startswith("local-cluster"):
        workers, cores, megabytes = map(int, re.findall(r"\d+", master))
        slots = workers * cores
        settings["spark.executor.memory"] = f"{megabytes}m"  # Spark asks for 1 GB, whatever a worker has.
    spark = builder.config(map=dict(settings)).getOrCreate()
    stack.callback(_end_jvm, SparkContext._gateway.proc)  # type: ignore[union-attr]
    stack.callback(spark.stop)
    return Cluster(spark, slots or spark.sparkContext.defaultParallelism, remote=remote)


def _end_jvm(process: "subprocess.Popen[bytes]") -> None:
    from pyspark import SparkContext

    SparkContext._gateway = SparkContext._jvm = None
    if process.stdin:
        process.stdin.close()  # The gateway takes this as its cue to exit.
    with suppress(subprocess.TimeoutExpired):
        process.wait(1)
    process.kill()
    process.wait()
