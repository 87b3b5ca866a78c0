"""Measures labelled rows in one pass, a batch at a time."""

import zlib
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence

import pyarrow as pa
import pyarrow.compute as pc

from sortyard.gate.gold import comparable
from sortyard.gate.verdict import Measures
from sortyard.job.program import OutputType
from sortyard.labelling.columns import BLANK, ERROR, REUSED, SOURCE, predicted
from sortyard.labelling.keys import Column, joined_bytes, text_slices

REASONS_KEPT = 10
OTHER_GOLD = "(other)"
"""Stands in the confusion matrix for gold labels outside the label set."""


def checksum(columns: Sequence[Column]) -> int:
    """A sum over rows, so that their order does not matter."""
    return sum(sum(map(zlib.crc32, joined_bytes(texts, "\0"))) for texts in text_slices(columns))


def measure(
    batches: Iterable[pa.RecordBatch],
    outputs: Mapping[str, OutputType],
    gold: Mapping[str, str],
    id_columns: Sequence[str],
) -> Measures:
    """`gold` maps outputs to their columns. A failed row counts as wrong; a blank one is not scored."""
    found = Measures()
    errors: Counter[str] = Counter()
    sources: Counter[str] = Counter()
    labels = {name: Counter(dict.fromkeys(output.labels, 0)) for name, output in outputs.items() if output.labels}
    confusion: dict[str, dict[str, Counter[str]]] = defaultdict(lambda: defaultdict(Counter))
    for batch in batches:
        found.rows += len(batch)
        found.id_checksum += checksum([batch[name] for name in id_columns])
        errors.update(_counts(batch[ERROR]))
        sources.update(_counts(batch[SOURCE]))
        if REUSED in batch.schema.names:
            found.rows_reused += batch[REUSED].true_count
        answered = pc.is_null(batch[ERROR])
        asked = pc.not_equal(batch[ERROR], BLANK).fill_null(True)
        for name, output in outputs.items():
            answers = batch[predicted(name)].filter(answered)
            found.rows_invalid += answers.null_count
            if output.labels:
                labels[name].update(_counts(answers.flatten() if output.kind == "labels" else answers))
            if name not in gold:
                continue
            convert = comparable(output)
            truths, given = (map(convert, batch[at].filter(asked).to_pylist()) for at in (gold[name], predicted(name)))
            for (truth, answer), count in Counter(zip(truths, given, strict=True)).items():
                if truth is not None:
                    found.gold_answers += count
                    found.right_answers += count * (truth == answer)
                    if output.kind == "label":
                        confusion[name][str(truth) if truth in output.labels else OTHER_GOLD][str(answer or "")] += (
                            count
                        )
    found.rows_blank = errors.pop(BLANK, 0)
    found.rows_failed = errors.total()
    found.rows_invalid += sum(n for name in labels for k, n in labels[name].items() if k not in outputs[name].labels)
    found.errors = dict(errors.most_common(REASONS_KEPT))
    found.sources = dict(sources)
    found.label_counts = {name: dict(counts) for name, counts in labels.items()}
    found.confusion = {name: {truth: dict(row) for truth, row in table.items()} for name, table in confusion.items()}
    return found


def _counts(values: pa.Array) -> dict[str, int]:
    return {pair["values"]: pair["counts"] for pair in pc.value_counts(values.drop_null()).to_pylist()}
