"""Where a run's time went, what held it back, and what to do about that."""

from dataclasses import dataclass

from sortyard.job.model import EMBEDDED_PREFIX
from sortyard.report.figures import Portion, count, duration
from sortyard.spark.shards import ROWS_PER_SHARD
from sortyard.store.records import Record

QUOTA, LATENCY, START, CPU = "endpoint quota", "endpoint latency", "cluster start", "CPU"
SATURATED = 0.6
"""Past this share of a core, an engine's waits are mostly waits for its own event loop."""
MANY_ROWS = 200_000
"""From here on, reading, joining and publishing take longer than starting Spark does."""
MANY_REPLIES, SLOWEST_REPLY = 2000, 2.5
"""An engine's last replies may take this many times the mean."""
STORMY = 0.03
"""The share of requests that must fail for retries to be worth naming."""


@dataclass(frozen=True)
class Diagnosis:
    name: str
    finding: str
    remedy: str


def start_seconds(record: Record) -> float:
    compute = record.compute or {}
    return float(compute.get("queue_seconds") or 0) + float(compute.get("startup_seconds") or 0)


def labelling_seconds(record: Record) -> float:
    """Wall time during which rows were being bought. Engines that ran side by side each count their own."""
    # A killed step never wrote its duration down.
    classify = record.step_seconds.get("classify") or record.seconds - record.step_seconds.get("stage", 0)
    room = (record.compute or {}).get("execution_seconds") or classify - start_seconds(record)
    return max(0.0, min(record.labelling_seconds or record.engine_seconds, room))


def _busy_seconds(record: Record) -> float:
    """Time in which an engine had rows, quota and room, and still did not send: on a crowded machine, it had no core.

    It cannot be told from the pauses of retries and audits, or from the end of a short run.
    """
    if record.savings or record.replies < MANY_REPLIES or record.requests - record.replies > record.rows_failed:
        return 0
    engines = max(record.engine_seconds / (labelling_seconds(record) or 1), record.rows_distinct / ROWS_PER_SHARD)
    last_replies = engines * SLOWEST_REPLY * record.reply_seconds / record.replies
    return record.engine_seconds - record.quota_wait_seconds - record.window_wait_seconds - last_replies


def _engine_shares(record: Record) -> dict[str, float]:
    """An engine's time, shared out. Only the head of its queue counts a wait, so waits never overlap each other."""
    seconds = record.engine_seconds or 1
    quota, cpu = min(1, record.quota_wait_seconds / seconds), min(1, record.cpu_seconds / seconds)
    if cpu >= SATURATED:
        quota = min(quota, 1 - cpu)
    cpu = min(max(cpu, _busy_seconds(record) / seconds), 1 - quota)
    return {QUOTA: quota, LATENCY: 1 - quota - cpu, CPU: cpu}


def time_parts(record: Record) -> list[Portion]:
    """Seconds, in the order in which they pass. They add up to the run's duration."""
    steps, labelling, shares = record.step_seconds, labelling_seconds(record), _engine_shares(record)
    spark = max(0.0, steps.get("classify", 0) - start_seconds(record) - labelling)
    parts = [
        Portion("Reading the input", steps.get("stage", 0)),
        Portion("Waiting for the cluster", start_seconds(record)),
        Portion("Waiting for quota", labelling * shares[QUOTA]),
        Portion("Waiting for replies", labelling * shares[LATENCY]),
        Portion("Workers' CPU", labelling * shares[CPU]),
        Portion("Starting, joining, publishing", spark),
        Portion("Validating", steps.get("validate", 0)),
    ]
    parts.append(Portion("Between tasks and tries", record.seconds - sum(part.amount for part in parts)))
    return [part for part in parts if part.amount >= 0.05]


def diagnose(record: Record) -> Diagnosis | None:
    """None for a run that ended before it reached the endpoint or the gate."""
    if not record.requests and not record.checks:
        return None
    labelling, waited = labelling_seconds(record), start_seconds(record)
    around = max(0.0, sum(record.step_seconds.values()) - labelling - waited)
    working = around if record.rows >= MANY_ROWS else 0
    starting = waited + around - working
    if record.requests and labelling >= max(starting, working):
        return diagnose_labelling(record)
    if working > starting:
        return Diagnosis(
            CPU,
            f"Reading, joining and publishing {count(record.rows)} rows took {duration(working)}, "
            f"against {duration(labelling)} for labelling.",
            "Give the input as Parquet or Delta, drop the columns that the output does not need, "
            "or use a machine with more cores.",
        )
    return Diagnosis(
        START,
        f"Starting and finishing took {duration(starting)}, against {duration(labelling)} for labelling.",
        "Use serverless compute or an instance pool, or run a job of this size without Databricks."
        if waited
        else "Nothing needs mending: this cost is the same for each run, and a larger input spreads it.",
    )


def diagnose_labelling(record: Record) -> Diagnosis:
    """What set the pace while rows were being bought."""
    shares, seconds = _engine_shares(record), max(labelling_seconds(record), 0.001)
    name = max(shares, key=shares.__getitem__)
    if name == CPU and record.cpu_seconds < SATURATED * record.engine_seconds and shares[QUOTA] > shares[CPU] / 2:
        name = QUOTA  # An engine that falls behind and still keeps running out of quota has lost little by it.
    reply = duration(record.reply_seconds / max(1, record.replies))
    if record.model.startswith(EMBEDDED_PREFIX):
        return Diagnosis(
            CPU,
            f"The model runs on this machine, and a reply took {reply}.",
            "Use a served model, a smaller one, or a machine with more cores.",
        )
    if name == CPU and (used := record.cpu_seconds / record.engine_seconds) < shares[CPU] / 2:
        return Diagnosis(
            CPU,
            f"The workers were behind for {shares[CPU]:.0%} of the labelling time, with quota to spare, "
            f"yet got only {used:.0%} of a core each.",
            "Something else is using the machine, or the home folder is slow. Run fewer tasks on it, or add cores.",
        )
    if name == CPU:
        return Diagnosis(
            CPU,
            f"The workers were busy for {shares[CPU]:.0%} of the labelling time, so the endpoint could take more.",
            "Add cores or workers: `sortyard plan` says how many are worth having.",
        )
    # After a 429 an engine also backs off, and that pause is not counted as a wait for quota.
    if name == QUOTA or record.requests_throttled > record.replies:
        finding = (
            f"Requests waited for quota for {shares[QUOTA]:.0%} of the labelling time, at "
            f"{record.replies / seconds:,.1f} requests a second, with {count(60 * record.input_tokens / seconds)} "
            f"input and {count(60 * record.output_tokens / seconds)} output tokens a minute."
        )
        remedy = (
            "More workers will not help. Get the endpoint's limits raised and update `model.limits`, "
            + ("" if record.savings else "set a `tolerance` so that rows share requests, ")
            + "or price provisioned throughput with `sortyard plan`."
        )
        if record.requests_throttled > STORMY * record.requests:
            finding += f" The endpoint throttled {count(record.requests_throttled)} of {count(record.requests)}."
            remedy += " Throttling means that `model.limits` is missing or too high, or that others use the endpoint."
        return Diagnosis(QUOTA, finding, remedy)
    faults = record.requests - record.replies - record.requests_throttled
    if (faults > STORMY * record.requests and faults > 2 * record.rows_failed) or not record.replies:
        return Diagnosis(
            LATENCY,
            f"{count(faults)} of {count(record.requests)} requests failed or stalled, and had to be waited out.",
            "Check the endpoint's health. What was bought is kept, so running the date again pays only for the rest.",
        )
    return Diagnosis(
        LATENCY,
        f"A reply took {reply} and {count(record.output_tokens / record.replies)} output tokens on average, "
        f"and waiting for replies took {shares[LATENCY]:.0%} of the labelling time.",
        "Shorten the replies (a lower `reasoning_effort` under `model.parameters`), or use a faster model."
        + (" More workers would keep more requests in flight." if _window_full(record) else ""),
    )


def _window_full(record: Record) -> bool:
    return record.window_wait_seconds > record.engine_seconds / 2
