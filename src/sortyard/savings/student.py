"""A linear model that learns the program's answers. It holds weights over hashed words, and no text."""

import hashlib
import io
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from itertools import pairwise
from typing import Any

import numpy as np

FORMAT = 1
BUCKETS = 1 << 18
MAX_ANSWERS = 256
MAX_WEIGHTS = 4_000_000
"""Keeps what is sent to the workers within 16 MB."""
READ_CHARACTERS = 2000
PIECE_WEIGHT = 0.4
RARE_ROWS, RARE_SCORE = 30, -0.75
"""An answer seen on fewer rows is rare. A row that scores above this for one, where -1 means no, goes to the model."""

_UNSPACED = "\u0e00-\u0eff\u3040-\u30ff\u3400-\u9fff"
"""Scripts that put no spaces between words, where a character stands in for one."""
_WORD = re.compile(rf"[^\W{_UNSPACED}]+|\S")
_DIGITS = re.compile(r"\d+")

Lesson = tuple[Sequence[str], str]
"""A row's inputs, and its answer as JSON."""
type Matrix = Any
"""A SciPy sparse matrix with a row for each row, from `features`."""


@lru_cache(maxsize=1 << 16)
def _pieces(word: str) -> dict[str, float]:
    """Runs of four letters, which carry stems and endings and survive a typing slip."""
    padded = f"<{word}>"
    return {f"\n{padded[at : at + 4]}": PIECE_WEIGHT for at in range(len(padded) - 3)}


def _terms(values: Sequence[str]) -> dict[str, float]:
    terms: dict[str, float] = {}
    for at, value in enumerate(values):
        words = _WORD.findall(_DIGITS.sub("0", value[:READ_CHARACTERS].lower()))
        pairs, opening = map(" ".join, pairwise(["", *words, ""])), (f"\r{word}" for word in words[:4])
        found = dict.fromkeys([*words, *pairs, *opening], 1.0)
        for word in words:
            found |= _pieces(word)
        terms |= {f"{at}\t{term}": weight for term, weight in found.items()} if at else found
    return terms


def features(rows: Sequence[Sequence[str]]) -> Matrix:
    from sklearn.feature_extraction import FeatureHasher
    from sklearn.preprocessing import normalize

    return normalize(FeatureHasher(BUCKETS, alternate_sign=False).transform(map(_terms, rows)))


@dataclass(frozen=True, eq=False)
class Student:
    answers: tuple[str, ...] = ()
    seen: np.ndarray = field(default_factory=lambda: np.zeros(0, np.int64))
    """How many of the model's own answers it has learnt from, for each answer."""
    buckets: np.ndarray = field(default_factory=lambda: np.zeros(0, np.int32))
    weights: np.ndarray = field(default_factory=lambda: np.zeros((0, 0), np.float32))
    """A row for each of `buckets`, and a column for each of `answers`."""
    biases: np.ndarray = field(default_factory=lambda: np.zeros(0, np.float32))
    examples: np.ndarray = field(default_factory=lambda: np.zeros(0, np.int64))
    """Like `seen`, for the job's examples, which are the same rows every day."""

    @property
    def ready(self) -> bool:
        return len(self.answers) > 1

    def guess(self, matrix: Matrix) -> tuple[np.ndarray, np.ndarray]:
        """Each row's answer, as a place in `answers`, and its lead over the next: -inf where it will not say."""
        scores = matrix[:, self.buckets] @ self.weights + self.biases
        second, first = np.partition(scores, -2, axis=1)[:, -2:].T
        doubtful = (scores[:, self.seen + self.examples < RARE_ROWS] > RARE_SCORE).any(axis=1)
        return scores.argmax(axis=1), np.where(doubtful, -np.inf, first - second)

    def taught(self, matrix: Matrix, given: Sequence[str], examples: int) -> "Student":
        """A new student that starts from this one's weights, since earlier days' texts are not kept.

        `given` has the answer for each row of the matrix, of which the first `examples` are the job's examples.
        """
        from sklearn.linear_model import SGDClassifier

        answers = tuple(dict.fromkeys([*self.answers, *dict(Counter(given).most_common())]))[:MAX_ANSWERS]
        if len(set(given)) < 2:
            return self
        buckets = np.union1d(self.buckets, matrix.indices)
        matrix, known = matrix[:, buckets], len(self.answers)
        weights, biases = np.zeros((len(buckets), len(answers)), np.float32), np.full(len(answers), -1, np.float32)
        weights[buckets.searchsorted(self.buckets), :known], biases[:known] = self.weights, self.biases
        places = {answer: at for at, answer in enumerate(answers)}
        targets = np.array([places.get(answer, len(answers)) for answer in given])
        # One answer against the rest, so that answers may come and go between days.
        for at in np.unique(targets[targets < len(answers)]):
            model = SGDClassifier(
                "modified_huber", alpha=1e-5, learning_rate="constant", eta0=0.08, max_iter=8, tol=None, random_state=0
            )
            model.fit(matrix, targets == at, weights[:, at].astype(float), biases[at : at + 1].astype(float))
            weights[:, at], biases[at] = model.coef_[0], model.intercept_[0]
        kept = np.sort(np.argsort(-np.abs(weights).max(axis=1), kind="stable")[: MAX_WEIGHTS // len(answers)])
        from_examples, seen = (
            np.bincount(part, minlength=len(answers) + 1)[:-1] for part in np.split(targets, [examples])
        )
        seen[:known] += self.seen
        return Student(answers, seen, buckets[kept], weights[kept], biases, from_examples)

    def to_bytes(self) -> bytes:
        content = io.BytesIO()
        np.savez(content, format=FORMAT, **vars(self))
        return content.getvalue()

    @classmethod
    def from_bytes(cls, content: bytes) -> "Student":
        parts = dict(np.load(io.BytesIO(content), allow_pickle=False))
        if parts.pop("format") != FORMAT:
            raise ValueError("another version's student")
        return cls(tuple(parts.pop("answers").tolist()), **parts)


def student_name(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:24]
