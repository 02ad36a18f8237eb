"""Each rank reads its own span of the files once, wherever quotes and faults lie, and a prediction knows that."""

import csv
import gzip
import io

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from bspmine import InputError
from bspmine.algorithms import FAMILIES
from bspmine.data import record_starts
from bspmine.data.chunks import span_of_rank, spans_by_file
from bspmine.data.files import File
from bspmine.data.finding import find_files
from bspmine.data.layout import Layout
from bspmine.data.sample_limit import SampleLimit
from bspmine.data.sampling import scaled_work
from bspmine.data.span_reader import SpanReader
from bspmine.data.tables.agrawal import Agrawal
from bspmine.data.tables.read import read_share, read_spans
from bspmine.data.tables.sample import draw
from bspmine.data.tables.sniff import open_table
from bspmine.data.tables.source import TablePart
from bspmine.execution.jobs import Job
from bspmine.prediction.simulating import rehearse
from bspmine.runtime import run
from bspmine.runtime.simulation import Simulation
from tests.support import command, need, record, succeeds

PLAIN_NOTE = "a note"
BROKEN_NOTE = '"two\nlines"'
NOTE_LIKE_ROWS = '"' + "7,x,a\n" * 3000 + '"'
"""A rank that begins inside this field cannot tell it from rows of the table."""


def write_notes(path, notes):
    lines = (f"{row},{note},{'ab'[row % 2]}\n" for row, note in enumerate(notes))
    path.write_text("x,note,y\n" + "".join(lines))
    return path


def read_counted(path, n_ranks):
    """Return the first column of all ranks, and the bytes that each rank has read."""
    source = open_table(path, target="y", ignore="note")

    def program(world):
        before = world.recorder.usage.read_bytes()
        table = read_share(world, source)
        n_bytes = world.recorder.usage.read_bytes() - before
        column = world.allgather(table.values[0].between(*table.local_range(world.rank)), label="column")
        return column.tolist(), world.allgather(n_bytes, label="bytes").tolist()

    return run(program, n_ranks=n_ranks, transport="simulated").result


@pytest.fixture
def lines_counted(monkeypatch):
    """The positions up to which any rank has counted lines."""
    positions = []
    place = File.place

    def counted_place(file, position):
        positions.append(position)
        return place(file, position)

    monkeypatch.setattr(File, "place", counted_place)
    return positions


@pytest.mark.parametrize("n_ranks", [1, 8])
@pytest.mark.parametrize("note", [PLAIN_NOTE, BROKEN_NOTE], ids=["plain", "quoted line breaks"])
def test_a_rank_reads_its_span_once(tmp_path, lines_counted, note, n_ranks):
    path = write_notes(tmp_path / "t.csv", [note] * 100_000)
    column, bytes_by_rank = read_counted(path, n_ranks)
    need(min(bytes_by_rank), "a count of the bytes read")
    assert column == list(range(100_000))
    assert max(bytes_by_rank) < 1.2 * path.stat().st_size / n_ranks
    assert not lines_counted


def test_after_a_wrong_guess_a_rank_still_reads_only_its_own_span(tmp_path, lines_counted):
    path = write_notes(tmp_path / "t.csv", [NOTE_LIKE_ROWS] * 101)
    column, bytes_by_rank = read_counted(path, 16)
    need(min(bytes_by_rank), "a count of the bytes read")
    assert column == list(range(101))
    assert 2 < max(bytes_by_rank) / (path.stat().st_size / 16) < 5
    assert not lines_counted


@pytest.mark.parametrize("n_ranks", [1, 2, 5, 16])
@pytest.mark.parametrize("note", [PLAIN_NOTE, BROKEN_NOTE, NOTE_LIKE_ROWS], ids=["plain", "broken", "like rows"])
def test_only_the_first_of_many_faults_has_its_line_counted(tmp_path, lines_counted, note, n_ranks):
    n_rows = 150_000 // len(note)
    notes = [note] * n_rows + [note, "one,too many"] * n_rows
    line = 2 + (n_rows + 1) * (1 + note.count("\n"))
    with pytest.raises(InputError, match=rf"t\.csv, line {line}: has 4 fields where the table has 3"):
        read_counted(write_notes(tmp_path / "t.csv", notes), n_ranks)
    assert len(lines_counted) == 1


@pytest.mark.parametrize("n_ranks", [1, 3, 16])
def test_a_quote_that_is_never_closed_is_named_by_its_line(tmp_path, n_ranks):
    notes = [PLAIN_NOTE] * 20_000
    notes[9000] = '"open'
    with pytest.raises(InputError, match="line 9002: a quote is never closed"):
        read_counted(write_notes(tmp_path / "t.csv", notes), n_ranks)


def test_the_windows_of_a_sample_have_the_rows_that_begin_in_them(tmp_path):
    path = write_notes(tmp_path / "t.csv", [NOTE_LIKE_ROWS] * 50)
    source = open_table(path, target="y", ignore="note")
    tenth = source.size // 10
    windows = [(tenth + 500, 2 * tenth + 500), (7 * tenth + 500, 8 * tenth + 500)]
    table = run(lambda world: read_spans(world, source, windows, 0.2), n_ranks=1).result
    assert table.values[0].between(0, table.rows).tolist() == [*range(6, 11), *range(36, 41)]


FIELDS = st.sampled_from(["a", "", '5"', '"b"', '""', '"\n"', '",\n,"', '"""\n"""', '"\r\n"', '"a,b\nc,d\n"', '"a"b"'])


@pytest.mark.slow
@given(
    rows=st.lists(st.tuples(FIELDS, FIELDS), min_size=1, max_size=12),
    line_end=st.sampled_from(["\n", "\r\n", "\r"]),
    has_last_line_end=st.booleans(),
    n_ranks=st.sampled_from([2, 3, 7, 19]),
    forced_guess=st.sampled_from([None, False]),
)
def test_the_ranks_have_the_records_that_python_reads(
    tmp_path_factory, rows, line_end, has_last_line_end, n_ranks, forced_guess
):
    text = line_end.join(map(",".join, rows)) + line_end * has_last_line_end
    path = tmp_path_factory.getbasetemp() / "records.csv"
    path.write_bytes(text.encode())
    (file,) = find_files(path)
    part = TablePart(file, "text", ("a", "b"), separator=",")

    def parsed(text):
        return [fields for fields in csv.reader(io.StringIO(text, newline="")) if fields]

    def program(world):
        span = Layout.even(world.size).local_range(file.size, world.rank)
        spans = [(0, span)] if span[0] < span[1] else []
        reader = SpanReader(world, {0: part}, spans)

        def read():
            chunks = (records for index, span in spans for records in reader.records(index, span, 2))
            return [fields for records in chunks for fields in parsed(records.text.tobytes().decode())]

        return world.allgather_objects(reader.read(read), label="records")

    with pytest.MonkeyPatch.context() as patch:
        if forced_guess is not None:
            patch.setattr(record_starts, "_seems_to_start_quoted", lambda *_: forced_guess)
        by_rank = run(program, n_ranks=n_ranks, transport="simulated").result
    assert [fields for records in by_rank for fields in records] == parsed(text)


def write_gzip_parts(folder, n_parts):
    for number in range(n_parts):
        rows = np.random.default_rng(number).integers(1000, size=(500, 2))
        text = "x,y\n" + "".join(f"{x},{y}\n" for x, y in rows)
        (folder / f"{number}.csv.gz").write_bytes(gzip.compress(text.encode()))


def test_gzip_parts_of_nearly_one_size_go_to_one_rank_each(tmp_path):
    write_gzip_parts(tmp_path, 12)
    files = find_files(tmp_path)
    assert len({file.size for file in files}) > 1
    for rank, file in enumerate(files):
        span = span_of_rank(files, Layout.even(12), rank)
        assert list(spans_by_file(files, [span])) == [(rank, (0, file.size))]


@pytest.mark.slow
def test_only_the_first_rank_looks_at_all_parts_of_a_test_table(tmp_path):
    def most_files_opened(n_ranks):
        folder = tmp_path / str(n_ranks)
        folder.mkdir()
        write_gzip_parts(folder, n_ranks)
        job = Job.of(FAMILIES["kmeans"], str(folder), strategy="rows", clusters=2, iterations=1, test=str(folder))
        return max(rank.opened_files for rank in rehearse(job, n_ranks, Simulation()).trace.ranks[1:])

    most_files_opened(2)  # This loads the code.
    assert most_files_opened(12) == most_files_opened(3)


def undivided_fraction(source, kernel):
    """Return the fraction of a kernel's work of reading that a prediction does not divide among the ranks."""

    def program(world):
        with world.phase("read"):
            _, n_rows, n_read = draw(world, source, lambda n_rows: n_rows, seed=0)
        return scaled_work(world.trace(), n_read / n_rows, source)

    divided, undivided = (sum(work[kernel].units.values()) for work in run(program, n_ranks=1).result)
    return undivided / (divided + undivided)


@pytest.mark.parametrize("n_parts", [1, 10])
def test_a_prediction_divides_all_but_one_gzip_file(tmp_path, n_parts):
    write_gzip_parts(tmp_path, n_parts)
    assert undivided_fraction(open_table(tmp_path), "inflate") == pytest.approx(1 / n_parts, rel=0.02)


@pytest.mark.parametrize(
    ("group_rows", "rows", "fraction"), [(100, None, 1 / 4), (20, None, 1 / 20), (100, 1000, 1 / 40)]
)
def test_a_prediction_divides_all_but_one_column_of_a_row_group(tmp_path, group_rows, rows, fraction):
    pd.DataFrame(np.ones((100, 4)), columns=list("abcd")).to_parquet(tmp_path / "t", row_group_size=group_rows)
    source = open_table(tmp_path / "t").limited_to(SampleLimit(rows=rows))
    assert undivided_fraction(source, "decode_parquet") == pytest.approx(fraction)


@pytest.mark.slow
@pytest.mark.parametrize("n_groups", [0, 8, 9], ids=["CSV", "8 row groups", "9 row groups"])
def test_none_of_eight_mpi_ranks_reads_more_than_a_sixth(tmp_path, n_groups):
    values, in_a = Agrawal(72_000, 7).arrays()
    frame = pd.DataFrame(values).add_prefix("x").assign(group=np.where(in_a, "A", "B"))
    path = tmp_path / "table"
    if n_groups:
        frame.to_parquet(path, row_group_size=len(frame) // n_groups)
    else:
        frame.to_csv(path, index=False)
    job = "run", "tree", path, "--target=group", "--max-depth=2", "--strategy=rows", "--out", tmp_path / "run"
    succeeds(command(*job, ranks=8))
    read_bytes = record(tmp_path / "run")["read_bytes"]
    need(read_bytes, "a count of the bytes read")
    assert path.stat().st_size / 9 < read_bytes < path.stat().st_size / 6
