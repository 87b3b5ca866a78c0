"""Streams on a real Apache Spark, in this process."""

import datetime as dt
import shutil

import pyarrow as pa
import pytest
from deltalake import DeltaTable, write_deltalake

from sortyard.errors import BudgetSpent, GateFailed, InputError, Interrupted, JobError
from sortyard.steps.watch import Attempt
from sortyard.stream import handler, query
from sortyard.stream.command import drop
from sortyard.stream.journal import Journal
from sortyard.stream.sink import FolderSink
from tests.fakes.model import refuse
from tests.fakes.project import make_rows, stall_after, stored, wait_until

pytestmark = pytest.mark.java


def ids(project):
    return [int(row["id"]) for row in project.published()]


def test_files_are_read_as_a_run_reads_them_and_a_bad_one_is_held_alone(project, model, catch_up):
    rows, journal = project.folder / "rows", Journal.of(project.home, "notes")
    project.set(input={"path": "rows"}).write(make_rows(5))
    (rows / "excel.csv").write_bytes("Id;Text;extra\r\n5;café login;007\r\n".encode("cp1252"))
    (rows / "more.jsonl").write_text('{"id": "6", "text": "note 0 on billing"}\n')
    (rows / "broken.csv").write_text("id,text\n7,one,too many\n")
    (rows / "_SUCCESS").write_text("done")
    (rows / "coming.csv").touch()

    first = catch_up()

    assert ids(project) == list(range(7))
    assert [project.published()[5][name] for name in ("text", "extra")] == ["café login", "007"]
    with pytest.raises(InputError, match=f"{rows}/broken.csv.*line 2"):
        first.require_none_held()
    record = journal.batch("000000")
    assert record.spent.model_usd == pytest.approx(model.usd) == first.spent.model_usd
    assert 0 < record.seconds < record.lag_seconds

    (rows / "broken.csv").write_text("id,text\n7,mended login\n8,too\n")
    (rows / "coming.csv").write_text("id,text\n9,here\n")
    with (rows / "more.jsonl").open("a") as file:
        file.write('{"id": "10", "text": "late"}\n')
    (changed,) = catch_up().held

    assert ids(project) == list(range(10)) and max(model.billed.values()) == 1
    assert "more.jsonl changed after it was read" in changed.error
    drop(project.job, changed.batch)
    (rows / "header.csv").write_text("id,text\n")
    last = catch_up()
    assert (last.batches, last.held) == (0, [])


def test_a_batch_that_fails_the_gate_is_held_while_later_ones_pass(project, model, catch_up):
    project.set(stream={"max_files_per_batch": 1})
    project.write(make_rows(4), "2027-01-01")
    project.write(make_rows(4, 4), "2027-01-02")
    model.fault = lambda text, _: text.startswith("note 1 ") and refuse(400, "input_guardrail_triggered")

    with pytest.raises(GateFailed, match="1 of 4 rows failed"):
        catch_up().require_none_held()
    assert ids(project) == [4, 5, 6, 7]

    model.fault = lambda *_: None
    assert not catch_up().held
    assert ids(project) == list(range(8)) and model.billed.total() == 8


def test_a_bad_row_in_a_small_batch_fails_alone_while_recent_rows_keep_to_the_gate(project, model, catch_up):
    project.set(stream={"max_files_per_batch": 1})
    for day, (count, start) in enumerate([(120, 0), (4, 120), (4, 124)], 1):
        project.write(make_rows(count, start), f"2027-01-0{day}")
    model.fault = lambda text, _: text.startswith(("note 121 ", "note 125 ")) and refuse(400, "guardrail")

    (held,) = catch_up().held

    assert ids(project) == list(range(124)) and project.published()[121]["prediction_error"]
    assert "1 of 4 rows failed" in held.error


@pytest.mark.parametrize("committed", [False, True])
def test_a_crash_on_either_side_of_the_append_neither_loses_nor_repeats(project, catch_up, monkeypatch, committed):
    append = FolderSink.append

    def crash(*arguments):
        if committed:
            append(*arguments)
        raise Interrupted("crash")

    project.write(make_rows(3))
    with monkeypatch.context() as patch, pytest.raises(Interrupted):
        patch.setattr(FolderSink, "append", crash)
        catch_up()
    project.write(make_rows(3, 3), "2027-01-02")
    catch_up()

    assert ids(project) == list(range(6))
    shutil.move(project.folder / "out", project.folder / "moved")
    with pytest.raises(JobError, match="is gone"):
        catch_up()
    shutil.move(project.folder / "moved", project.folder / "out")
    shutil.rmtree(Journal.of(project.home, "notes").checkpoint)
    with pytest.raises(JobError, match="checkpoint is gone"):
        catch_up()
    shutil.rmtree(project.home.root / "streams")
    with pytest.raises(JobError, match="only from the checkpoint that wrote it"):
        catch_up()


def test_the_budget_holds_over_a_days_batches_and_the_next_day_goes_on(project, model, catch_up, monkeypatch):
    project.set(budget_usd=0.012, stream={"max_files_per_batch": 1})
    for day in range(3):
        project.write(make_rows(25, 25 * day), f"2027-01-0{day + 1}")
    days = [dt.date(2030, 1, 1)]
    for module in (handler, query):
        monkeypatch.setattr(module, "today", lambda: days[-1])

    with pytest.raises(BudgetSpent, match="today's budget_usd"):
        catch_up()
    assert 25 <= len(ids(project)) < 75 and model.usd <= 0.012

    def midnight(*_):
        days.append(dt.date(2030, 1, 2))

    read_news = query.Summary.read_news

    def stop_at_the_end(summary, folder):
        read_news(summary, folder)
        if len(ids(project)) == 75:
            raise Interrupted("done")

    monkeypatch.setattr(query.log, "warning", midnight)
    monkeypatch.setattr(query.Summary, "read_news", stop_at_the_end)
    with pytest.raises(Interrupted):
        catch_up(available_now=False)
    assert ids(project) == list(range(75)) and len(days) == 2 and max(model.billed.values()) == 1


def test_a_delta_table_is_followed_through_compaction_and_new_columns(project, catch_up):
    def append(start, **more):
        rows = [row | {"day": "a b/%20", "at": dt.datetime(2027, 1, 1, tzinfo=dt.UTC)} for row in make_rows(2, start)]
        table = pa.Table.from_pylist([row | more for row in rows])
        write_deltalake(source, table, mode="append", partition_by="day", schema_mode="merge")

    source = project.folder / "source"
    project.set(stream={"input": {"path": "source"}})
    append(0)
    append(2)
    DeltaTable(source).delete("id = '0'")
    catch_up()
    append(4)
    DeltaTable(source).optimize.compact()
    append(6, note="new")
    summary = catch_up()

    assert ids(project) == list(range(1, 8)) and 0 < summary.longest_lag_seconds < 600
    assert {(row["day"], row["at"].year) for row in project.published()} == {("a b/%20", 2027)}
    assert [row["note"] for row in project.published()] == [None] * 5 + ["new"] * 2

    DeltaTable(source).update(new_values={"text": "edited"}, predicate="id = '1'")
    append(8)
    with pytest.raises(InputError, match="updates or deletes rows"):
        catch_up()
    project.set(stream={"skip_change_commits": True})
    catch_up()
    assert ids(project) == list(range(1, 10))


def test_a_catalog_table_is_read_by_sparks_own_source(project, apache_spark, catch_up):
    project.set(stream={"input": {"table": "notes_in"}})
    for start in (0, 3):
        apache_spark.spark.createDataFrame(make_rows(3, start)).write.mode("append").saveAsTable("notes_in")
        summary = catch_up()

    assert ids(project) == list(range(6)) and (summary.measures.rows, summary.measures.accuracy) == (3, 1)


def test_a_signal_as_the_query_starts_waits_for_its_batch(project, model, catch_up, monkeypatch):
    project.write(make_rows(500))
    stall_after(model, 30)
    watch = Attempt.watch

    def signalled_first(attempt, work, tick):
        if work.__name__ == "awaitTermination":
            wait_until(lambda: len(model.billed) > 30 and stored(project) == 30)
            raise Interrupted("stopped by a signal")
        return watch(attempt, work, tick)

    monkeypatch.setattr(Attempt, "watch", signalled_first)
    with pytest.raises(Interrupted):
        catch_up()

    (stop,) = project.home.root.glob("**/work/*/attempts/*/stop.json")
    assert "stopped by a signal" in stop.read_text()
