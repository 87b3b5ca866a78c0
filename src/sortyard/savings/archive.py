"""What audits keep in the home, for one program and model: JSON and NumPy arrays, with no text and no pickle."""

import logging
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Literal
from zipfile import BadZipFile

from pydantic import BaseModel, ConfigDict

from sortyard.labelling.label import Order
from sortyard.savings.evidence import Comparisons
from sortyard.savings.mix import Mix
from sortyard.savings.pack_prompt import FORMAT
from sortyard.savings.student import Student, student_name
from sortyard.store.files import list_names, write_bytes

CERTIFICATE_DAYS = 7
STUDENTS_KEPT = 20

log = logging.getLogger(__name__)


def now_ms() -> int:
    return int(time.time() * 1000)


class Paper(BaseModel):
    model_config = ConfigDict(ser_json_inf_nan="constants")

    format: Literal[1] = 1
    dated_ms: int

    @property
    def expired(self) -> bool:
        return now_ms() - self.dated_ms > CERTIFICATE_DAYS * 86_400_000


class Certificate(Paper):
    """What an audit found about packing. A size of 1 says that none could be certified, and is kept just as long."""

    size: int = 1
    failures: int = 0
    """How many sizes failed their test first, which decides the risk that is left."""
    comparisons: Comparisons | None = None
    noisy: bool = False
    """Whether the model was seen to differ from itself."""
    rows: int = 0
    """The distinct rows of the run that paid for it."""
    tokens_per_row: tuple[float, float] = (0, 0)
    agreement_by_label: dict[str, float] = {}


class Decision(BaseModel):
    model_config = Paper.model_config

    sentence: str
    bound: float = 0
    pack_size: int = 1
    output_tokens_per_row: float = 0
    student: str | None = None
    floors: list[float] = []
    student_share: float = 0
    agreement_by_label: dict[str, float] = {}
    one_row_tokens: tuple[float, float] = (0, 0)
    oldest_answer_ms: int | None = None
    """The audit counted on the answers from this time on. Once they are pruned, it no longer holds."""


class Audit(Paper):
    """One set of rows at one tolerance is audited once. A retry replays the same draws, and a rerun reads the end."""

    seed: int
    decision: Decision | None = None


@dataclass(frozen=True)
class Archive:
    folder: Path
    tolerance: float

    @classmethod
    def of(cls, order: Order, tolerance: float) -> "Archive":
        return cls(order.terms.home.root / "savings" / f"v{FORMAT}" / order.ledger.folder.name, tolerance)

    def certificate(self) -> Certificate | None:
        return self._read("packing", Certificate)

    def audit(self, rows_digest: str = "latest") -> Audit | None:
        return self._read(f"audits/{rows_digest}", Audit)

    def save_certificate(self, certificate: Certificate) -> None:
        self._write("packing", certificate)

    def save_audit(self, rows_digest: str, audit: Audit) -> None:
        for name in (rows_digest, "latest") if audit.decision else (rows_digest,):
            self._write(f"audits/{name}", audit)

    def student(self, name: str | None = None) -> Student | None:
        """A frozen student by name, or else the one that has learnt from all runs so far."""
        path = self.folder / (f"students/{name}.npz" if name else "student.npz")
        try:
            return Student.from_bytes(path.read_bytes())
        except FileNotFoundError:
            return None
        except (ValueError, LookupError, EOFError, BadZipFile):
            log.warning("%s is unreadable, so the run goes on without it.", path)
            return None

    def save_student(self, student: Student) -> None:
        write_bytes(self.folder / "student.npz", student.to_bytes())

    def freeze_student(self, student: Student) -> str:
        folder, content = self.folder / "students", student.to_bytes()
        name = f"{now_ms()}-{student_name(content)}"
        write_bytes(folder / f"{name}.npz", content)
        for old in list_names(folder, ".npz")[:-STUDENTS_KEPT]:
            (folder / old).unlink(missing_ok=True)
        return name

    def mix(self, audit: Audit, decision: Decision) -> Mix:
        """If the student has been cleared away, its stored answers still stand and any other rows go to the model."""
        student = self.student(decision.student) if decision.student else None
        name = f"audit-{audit.dated_ms}-{audit.seed:x}"
        return Mix(decision.pack_size, decision.output_tokens_per_row, name, student, decision.floors)

    def _path(self, name: str) -> Path:
        return self.folder / f"{name}-{self.tolerance!r}.json"

    def _read[Kept: Paper](self, name: str, kind: type[Kept]) -> Kept | None:
        # A paper that cannot be read only costs another audit.
        with suppress(FileNotFoundError, ValueError):
            return kind.model_validate_json(self._path(name).read_bytes())
        return None

    def _write(self, name: str, paper: Paper) -> None:
        write_bytes(self._path(name), paper.model_dump_json(indent=2).encode())
