"""The stage step for Databricks: checks the job, reads its input, and leaves the run on the volume."""

import shutil
from urllib.parse import urlsplit

from sortyard.databricks.volume import Volume
from sortyard.databricks.workspace import block_of
from sortyard.engine.credentials import origin
from sortyard.engine.gateway import GATEWAY_PATH, SERVING_PATH
from sortyard.errors import JobError
from sortyard.inputs import read_rows
from sortyard.job import Job
from sortyard.job.databricks import VOLUMES
from sortyard.job.input import Input
from sortyard.steps.run import Run
from sortyard.steps.stage import stage
from sortyard.store.parquet import write_file


def require_runnable(job: Job, host: str) -> None:
    """Refuse here what would only fail on a cluster that has been paid for."""
    model, provisioned = job.model, block_of(job).provisioned
    at_workspace = model.url is None or origin(model.url) == origin(host)
    if model.embedded:
        raise JobError("model.name: an `hf:` model runs on one machine; on Databricks, name a serving endpoint")
    if not model.auth.secret_scope if model.auth else at_workspace:
        raise JobError(
            "model.auth: a cluster reads credentials from a secret scope; give `secret_scope`, with `token_key` or "
            "with `client_id_key` and `client_secret_key`"
        )
    if job.output.path:
        # deltalake commits by hard link, which a volume does not have.
        raise JobError("output.path: on Databricks, publish to a catalog table: `table: CATALOG.SCHEMA.TABLE`")
    for key, name in {"input": job.input.table, "output": job.output.table}.items():
        if name and name.count(".") != 2:
            raise JobError(f"{key}.table: on Databricks, write the name in full: CATALOG.SCHEMA.TABLE")
    if provisioned and model.url and not (at_workspace and urlsplit(model.url).path in (SERVING_PATH, GATEWAY_PATH)):
        raise JobError("model.url: provisioned throughput is served by the workspace itself; remove `url`")


def read_on_cluster(job: Job) -> bool:
    return job.input.path is None or job.input.path.startswith(VOLUMES)


def stage_to_volume(run: Run, volume: Volume) -> None:
    with volume.keeping_outcome(run, "stage"):
        with run.step("stage"):
            require_runnable(run.job, volume.client.config.host)
        stage(run, rows=not read_on_cluster(run.job))
        with run.step("stage"):
            _copy_examples(run, volume)
            volume.push(run.folder / "program.json")
            volume.push(run.folder / "version.json")
            if read_on_cluster(run.job):
                volume.delete(run.folder / "manifest.json")
            else:
                volume.push(run.folder / "manifest.json")
                volume.push(run.staged / "rows.parquet")
            shutil.rmtree(run.staged, ignore_errors=True)


def _copy_examples(run: Run, volume: Volume) -> None:
    spec, copy = run.job.program, run.folder / "examples.parquet"
    if run.job.tolerance and spec.examples and not spec.examples.startswith(VOLUMES):
        rows = read_rows(Input(path=spec.examples), None, required=spec.inputs, optional=list(spec.outputs))
        write_file(copy, rows.schema, rows)
        volume.push(copy)
        copy.unlink()


def tidy(run: Run, volume: Volume) -> None:
    volume.delete(run.staged / "rows.parquet")
    volume.delete(run.folder / "examples.parquet")
