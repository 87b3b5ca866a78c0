"""The object that `sortyard.load` returns."""

import logging
import os
import threading
import weakref
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any, Self

from sortyard.classifier.call import Call, exact_order
from sortyard.classifier.place import choose_home, connect_here
from sortyard.engine.endpoint import Endpoint
from sortyard.errors import InputError
from sortyard.job import Job, load_job
from sortyard.job.load import validate
from sortyard.labelling.label import program_version
from sortyard.program import Program, load_program
from sortyard.store.home import Home
from sortyard.store.spend import Account, Tally, add_up
from sortyard.versions import live_program

_FRAME = {"table": "frame"}
"""Stands for the input and output of a classifier that was built in code. It is never read or written."""

log = logging.getLogger(__name__)
_serving_udfs: set["Classifier"] = set()
"""A frame keeps a copy of its UDF that Python cannot see, so these live until they are closed or the process ends."""


def load(
    job: str | os.PathLike[str], *, home: str | Path | None = None, budget_usd: float | None = None
) -> "Classifier":
    """The classifier of a job file, with the program that is live now. `budget_usd` replaces the job's."""
    loaded = load_job(Path(job))
    if budget_usd is not None:
        content = loaded.model_dump(exclude_defaults=True) | {"budget_usd": budget_usd}
        loaded = validate(Job, content, "sortyard.load", Path.cwd())
    place = choose_home(loaded, home)
    classifier = Classifier.__new__(Classifier)
    classifier._begin(loaded, place, live_program(loaded, place))
    return classifier


class Classifier:
    """Labels frames under the ledger, the endpoint's quota and a budget for each call.

    `program` is the path of a program that DSPy saved, or a live `dspy.Module`; or give `instructions` instead. The
    other arguments are the job file's keys of the same name. A live predictor tells its own inputs and outputs.
    """

    def __init__(
        self,
        program: Any = None,
        *,
        model: str | Mapping[str, Any],
        inputs: str | Sequence[str] | None = None,
        outputs: Mapping[str, Any] | None = None,
        instructions: str | None = None,
        adapter: str | None = None,
        predictor: str | None = None,
        examples: str | Path | None = None,
        tolerance: float = 0,
        budget_usd: float = Job.model_fields["budget_usd"].default,
        name: str = "classifier",
        home: str | Path | None = None,
    ) -> None:
        live = program is not None and not isinstance(program, str | os.PathLike)
        given = {
            "path": None if live else program and os.fspath(program),
            "instructions": instructions,
            "inputs": inputs,
            "outputs": outputs,
            "adapter": adapter,
            "predictor": predictor,
            "examples": examples and os.fspath(examples),
        }
        spec = {key: value for key, value in given.items() if value is not None}
        if live:
            from sortyard.program.live import describe_module, program_from_module

            spec = describe_module(program) | spec
        content = {
            "name": name,
            "input": _FRAME,
            "program": spec,
            "model": {"name": model} if isinstance(model, str) else model,
            "tolerance": tolerance,
            "budget_usd": budget_usd,
            "output": _FRAME,
        }
        job = validate(Job, content, "Classifier", Path.cwd())
        loaded = program_from_module(program, job.program, job.model) if live else load_program(job.program, job.model)
        self._begin(job, choose_home(job, home), loaded)

    def _begin(self, job: Job, home: Home, program: Program) -> None:
        self._job, self._home, self._program = job, home, program
        self._accounts: list[Account] = []
        self._endpoint: Endpoint | None = None
        self._connecting, self._held = threading.Lock(), ExitStack()
        weakref.finalize(self, self._held.close)
        for note in program.notes:
            log.warning(note)

    @property
    def version(self) -> str:
        """What `prediction_version` will hold."""
        return program_version(self._program)

    @property
    def spent(self) -> Tally:
        """Requests, tokens and dollars so far, over all calls and UDFs."""
        return add_up(account.total() for account in self._accounts)

    def classify[Frame](
        self, frame: Frame, *, columns: Mapping[str, str] | None = None, progress: bool = True
    ) -> Frame:
        """A pandas or Spark frame with the prediction columns added. All answers are bought before it returns.

        `columns` names the column of any input that is not called like it. A row that fails has its reason in
        `prediction_error`; a failure of the whole call raises a `SortyardError`. Either way, answers are kept.
        """
        import pandas as pd

        from sortyard.classifier.columns import find_inputs

        rows: Any = frame
        run: Any
        if isinstance(frame, pd.DataFrame):
            from sortyard.classifier.pandas_frame import classify_pandas as run
        elif hasattr(type(frame), "mapInArrow"):
            from sortyard.classifier.spark_frame import classify_spark as run
        else:
            raise InputError(f"classify takes a pandas or Spark DataFrame, not {type(frame).__name__}")
        places = find_inputs(self._program, [str(name) for name in rows.columns], columns or {})
        endpoint = self._connect()
        return run(frame, places, self._call(), self._program, endpoint, progress)

    def udf(self, *, details: bool = False) -> Any:
        """An iterator pandas UDF of the program's inputs, in order. All its evaluations share one budget.

        It gives the answer, or a struct of several, with null where a row is blank or fails. With `details` it gives a
        struct of all the prediction columns, which says why.
        """
        from sortyard.classifier.udf import make_udf
        from sortyard.spark.shards import Site

        endpoint, call = self._connect(), self._call()
        if self._job.model.embedded:
            _serving_udfs.add(self)
        return make_udf(exact_order(call, self._program, endpoint), Site.here(call.folder, endpoint), details)

    def close(self) -> None:
        """Stop an embedded model, and with it this classifier's UDFs. Another call would start it again."""
        with self._connecting:
            _serving_udfs.discard(self)
            self._endpoint = None
            self._held.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __repr__(self) -> str:
        fields = f"{', '.join(self._program.inputs)} -> {', '.join(self._program.outputs)}"
        return f"<Classifier {self._job.name} {self.version}: {fields}, on {self._job.model.name}>"

    def _call(self) -> Call:
        call = Call.begin(self._job, self._home)
        self._accounts.append(call.account)
        return call

    def _connect(self) -> Endpoint:
        with self._connecting:
            # A remote model's credentials are read for each call, since a notebook outlives a token.
            if self._endpoint is None or not self._job.model.embedded:
                self._held.close()
                self._endpoint = self._held.enter_context(connect_here(self._job))
            return self._endpoint
