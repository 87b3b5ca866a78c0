"""Teaches the fake model to answer packs, and labels texts within a tolerance without Spark."""

import asyncio
import json
import random
from collections import Counter
from dataclasses import dataclass

import pyarrow as pa

from sortyard.engine.endpoint import connect
from sortyard.engine.engine import Terms
from sortyard.labelling.keys import row_keys
from sortyard.labelling.label import Order, label
from sortyard.savings import Choice, choose_strategy, job_examples
from sortyard.store.spend import Cap
from sortyard.versions import live_program
from tests.fakes.model import LABELS, label_of, render, text_of

INSTRUCTIONS = "Name the topic of the note. " * 60


def pack_of(body):
    """The rows of a packed request, or None."""
    if body.get("response_format", {}).get("json_schema", {}).get("name") != "answers":
        return None
    return [json.loads(line) for line in body["messages"][-1]["content"].split("\n")]


def other_than(topic):
    return LABELS[(LABELS.index(topic) + 1) % len(LABELS)]


def make_texts(count, start=0, hard=0.3):
    """Notes that name their topic, and a share whose topic only the model can tell, from their number."""
    return [
        f"note {at} is unclear" if random.Random(at).random() < hard else f"note {at} on {LABELS[at % 3]}"
        for at in range(start, start + count)
    ]


def topic_of(text):
    return LABELS[int(text.split()[1]) % 3] if "unclear" in text else label_of(text)


class Packer:
    """`truth(text)` is the one-row answer, `packed(text, place)` the packed one, and `edit` may spoil a reply."""

    def __init__(self, model):
        self.truth = topic_of
        self.packed = lambda text, place: self.truth(text)
        self.edit = lambda entries: entries
        self.packs, self.alone = [], Counter()
        model.reply = self._reply

    def good_up_to(self, size):
        self.packed = lambda text, place: self.truth(text) if place < size else other_than(self.truth(text))

    def _reply(self, body):
        if (rows := pack_of(body)) is None:
            self.alone[text_of(body)] += 1
            return render(body, topic=self.truth(text_of(body)))
        self.packs.append([row["text"] for row in rows])
        entries = [{"id": row["id"], "topic": self.packed(row["text"], at)} for at, row in enumerate(rows)]
        return json.dumps({"answers": self.edit(entries)})


@dataclass
class Labelled:
    choice: Choice
    rows: list
    wrong: float
    requests: int
    usd: float

    @property
    def sources(self):
        return Counter(row["prediction_source"] for row in self.rows)

    @property
    def decision(self):
        return self.choice.decision


class Labeller:
    def __init__(self, project):
        self.project, self.model, self.packer = project, project.model, Packer(project.model)
        project.set(program={"instructions": INSTRUCTIONS})

    def order(self, budget_usd=100):
        job, home = self.project.job, self.project.home
        with connect(job.model) as endpoint:
            terms = Terms(endpoint, home, [Cap(home.spend(job.name, "calls"), budget_usd)])
        return Order(live_program(job, home), terms, job.gate.max_error_rate, job.input.max_row_characters)

    def label(self, texts, tolerance=0.1, seed=0, budget_usd=100):
        requests, usd = len(self.model.bodies), self.model.usd
        keys = row_keys(inputs := [pa.array(texts)])
        examples = job_examples(self.project.job)
        order = self.order(budget_usd)
        choice = asyncio.run(choose_strategy(order, tolerance, keys, lambda at: [inputs[0].take(at)], examples, seed))
        rows = asyncio.run(label(choice.order, keys, inputs)).to_pylist()
        pairs = zip(rows, texts, strict=True)
        wrong = sum(row["predicted_topic"] not in (None, self.packer.truth(text)) for row, text in pairs) / len(rows)
        return Labelled(choice, rows, wrong, len(self.model.bodies) - requests, self.model.usd - usd)
