"""Tables of any shape are read within a budget, and to the same values as without one."""

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from bspmine import InputError
from bspmine.data.arrow import parquet_pieces
from bspmine.data.finding import find_files
from bspmine.data.row_groups import WIDE_BATCH_DIVISOR
from bspmine.data.tables.read import read_share
from bspmine.data.tables.sniff import open_table
from bspmine.runtime import run
from bspmine.runtime.memory_budget import MemoryBudget

BUDGET = MemoryBudget(2**24, limit=2**28)


def read_within(path, ranks, **reading):
    """Return all ranks' rows as floats, and their cells of the columns that are kept."""
    source = open_table(path, **reading)
    shards = {}

    def program(world):
        world.budget = BUDGET
        table = read_share(world, source)
        values = np.column_stack([column.between(*table.local_range(world.rank)) for column in table.values])
        shards[world.rank] = values, [cell for cells in table.kept.values() for cell in cells]

    run(program, n_ranks=ranks)
    values, kept = zip(*(shards[rank] for rank in range(ranks)), strict=True)
    return np.concatenate(values), [cell for cells in kept for cell in cells]


@pytest.mark.parametrize("repeats", [5, 3000], ids=["repeated", "distinct"])
def test_long_texts_late_in_a_row_group_come_in_small_batches(tmp_path, repeats):
    texts = ["lorem " * (1 if row < 2000 else 1000) + str(row % repeats) for row in range(3000)]
    pq.write_table(pa.table({"text": texts, "x": range(3000)}), tmp_path / "t.parquet")
    (file,) = find_files(tmp_path / "t.parquet")
    tables = [piece.table for piece in parquet_pieces(file, (0, file.size), ["x", "text"], BUDGET)]
    assert max(table.nbytes for table in tables) <= 1.05 * BUDGET.bytes / WIDE_BATCH_DIVISOR
    assert pa.concat_tables(tables).to_pydict() == {"x": list(range(3000)), "text": texts}


def wide_table(rows=300, width=600):
    """Return columns of three types with missing values, after one of words, and the floats that they stand for."""
    values = np.random.default_rng(0).integers(100, size=(rows, width)).astype(float)
    values[values == 7] = np.nan
    values[:, 0] = np.arange(rows) % 2
    kinds = pa.float64(), pa.float32(), pa.int16()
    columns = [pa.array(column, kinds[place % 3], from_pandas=True) for place, column in enumerate(values.T)]
    columns[0] = pa.array(["even", "odd"] * (rows // 2)).dictionary_encode()
    return pa.table(columns, [f"c{place}" for place in range(width)]), values


@pytest.mark.parametrize("ranks", [1, 3])
@pytest.mark.parametrize("form", ["parquet", "csv"])
def test_many_columns_keep_their_places(tmp_path, form, ranks):
    table, values = wide_table()
    if form == "csv":
        table.to_pandas().to_csv(tmp_path / "t", index=False)
    else:
        pq.write_table(table, tmp_path / "t")
    found, kept = read_within(tmp_path / "t", ranks, keep="c0")
    np.testing.assert_array_equal(found, values)
    assert kept == table["c0"].to_pylist()


def test_an_infinite_cell_among_many_columns_is_named(tmp_path):
    table, values = wide_table()
    values[250, 300] = np.inf
    pq.write_table(table.set_column(300, "c300", pa.array(values[:, 300])), tmp_path / "t")
    with pytest.raises(InputError, match="row 251: column 'c300' is infinite"):
        read_within(tmp_path / "t", 2)
