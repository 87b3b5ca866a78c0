import pandas as pd

import sortyard
from sortyard.classifier import udf
from sortyard.store.ledger import MAX_GENERATIONS
from tests.fakes.model import refuse


def test_a_long_task_keeps_few_files_to_look_through(project, model, monkeypatch):
    monkeypatch.setattr(udf, "READ_AHEAD_ROWS", 1)
    model.fault = lambda text, _: "forbidden" in text and refuse(400, "input_guardrail_triggered")
    batches = (pd.Series([f"note {at} on login", f"forbidden {at}"]) for at in range(30))
    classifier = sortyard.load(project.path)

    for labels in classifier.udf().func(batches):
        assert list(labels) == ["login", None]
        assert len(list(project.home.root.rglob("[!.]*.parquet"))) <= 2 * (MAX_GENERATIONS + 1)

    assert list(model.billed.values()) == [1] * 30
