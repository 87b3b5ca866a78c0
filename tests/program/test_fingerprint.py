"""A module's version, which names its ledger, on this Python and on that of Databricks."""

import os
import subprocess
import sys
from io import BytesIO
from pathlib import Path

import pytest

import sortyard
from sortyard.databricks.wheel import pack_wheel, pins_for
from tests.fakes.runtime import requirements_of, runtime_with

DESK = '''
import dataclasses
from pathlib import Path
from typing import NamedTuple, Optional
import dspy, pydantic
import sortyard

class Source(pydantic.BaseModel):
    page: int | None

class Topic(dspy.Signature):
    """Name the topic.

    Be brief.
    """
    text: str = dspy.InputField()
    topic: Optional[str] = dspy.OutputField()
    source: Source = dspy.OutputField()

@dataclasses.dataclass(frozen=True)
class Rules:
    least: int = 2
    words: list = dataclasses.field(default_factory=list)

    def __len__(self):
        return self.least

class Span(NamedTuple):
    start: int

class Desk(dspy.Module):
    def __init__(self):
        super().__init__()
        self.sort = dspy.ChainOfThought(Topic)
        self.folder = Path("/glossary")

    def forward(self, text):
        return self.sort(text=text[Span(len(Rules())).start :])

model = {"name": "small", "url": "http://127.0.0.1:1/v1"}
print(sortyard.Classifier(Desk(), model=model, inputs="text", outputs={"topic": ["a", "b"]}).version)
'''
VERSION = "0d308044c041"
"""If this changes, users of such modules buy their answers again: say so in the changelog."""


def version_of(source, folder, python=sys.executable):
    (folder / "desk.py").write_text(source)
    environment = os.environ | {"PYTHONPATH": str(Path(sortyard.__file__).parents[1])}
    return subprocess.check_output([python, "desk.py"], cwd=folder, env=environment, text=True).strip()


def test_the_version_is_the_same_here_and_on_the_runtime(tmp_path):
    runtime, _ = runtime_with(requirements_of(BytesIO(pack_wheel(pins_for("18.x-scala2.13")).content)))

    assert version_of(DESK, tmp_path) == version_of(DESK, tmp_path, runtime) == VERSION


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("Be brief", "Be long"),
        ("int | None", "str | None"),
        ("int = 2", "int = 3"),
        ("factory=list", "factory=set"),
        ("return self.least", "return 1"),
        ("/glossary", "/other"),
    ],
)
def test_an_edit_changes_it(tmp_path, old, new):
    assert version_of(DESK.replace(old, new), tmp_path) != VERSION


def test_the_methods_of_an_object_with_slots_are_followed(tmp_path):
    slotted = DESK.replace("frozen=True", "slots=True").replace("len(Rules())", "len(self.rules)")
    slotted = slotted.replace('folder = Path("/glossary")', "rules = Rules()")

    assert version_of(slotted, tmp_path) != version_of(slotted.replace("return self.least", "return 1"), tmp_path)


def test_the_defaults_of_a_dataclass_with_slots_are_followed(tmp_path):
    slotted = DESK.replace("frozen=True", "slots=True")

    assert version_of(slotted, tmp_path) != version_of(slotted.replace("int = 2", "int = 3"), tmp_path)
