"""Text in any encoding gives what the same text gives in UTF-8, and other bytes are named by their line."""

import gzip

import numpy as np
import pytest

import bspmine
from bspmine import InputError
from bspmine.data import chunks, record_starts
from bspmine.data.chunks import read_chunks
from bspmine.data.finding import find_files
from bspmine.data.tables.read import read_share, read_spans
from bspmine.data.tables.sniff import open_table
from bspmine.runtime import run
from tests.data.shares import read
from tests.data.test_tables import rows_of

WORDS = {
    "cp1252": ["café", "£5 €", "tea"],
    "cp037": ["café", "¢", "tea"],
    # In UTF-16, the first of these has the bytes of CR and LF, and the second has LF's pair at an odd place.
    "utf-16": ["\u0d0a", "\u0a41\u4e00", "😀 tea"],
    "utf-16-be": ["\u0d0a", "\u4e00\u0a41", "😀 tea"],
    "utf-32": ["\u0d0a", "é", "😀 tea"],
    "cp932": ["表", "ポソ", "tea"],
    "iso2022_jp": ["表", "ポソ", "tea"],
}
N_ROWS = 60


def saved(folder, text, encoding, is_gzipped=False):
    path = folder / "data"
    stored = text if isinstance(text, bytes) else text.encode(encoding)
    path.write_bytes(gzip.compress(stored) if is_gzipped else stored)
    return path


def table_text(words, line_end="\r\n"):
    """Return a table below a title, and its rows. Every fourth name is quoted and has two lines."""
    names = [f"{words[row % 3]}\n{words[0]}" if row % 4 == 0 else words[row % 3] for row in range(N_ROWS)]
    lines = [f'{row},"{name}"' if "\n" in name else f"{row},{name}" for row, name in enumerate(names)]
    return line_end.join([f"# {words[0]}", f"x,{words[1]}", *lines]), [[row, name] for row, name in enumerate(names)]


@pytest.fixture(autouse=True)
def small_chunks(monkeypatch):
    monkeypatch.setattr(chunks, "CHUNK_BYTES", 200)


@pytest.mark.parametrize(("ranks", "is_gzipped"), [(1, False), (7, False), (3, True)])
@pytest.mark.parametrize("encoding", WORDS)
def test_a_table_has_the_same_rows(tmp_path, encoding, ranks, is_gzipped):
    text, rows = table_text(WORDS[encoding])
    path = saved(tmp_path, text, encoding, is_gzipped)
    assert rows_of(path, ranks, encoding=encoding, target=WORDS[encoding][1]) == rows


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_a_wrong_guess_at_a_first_record_is_mended(tmp_path, monkeypatch, encoding):
    monkeypatch.setattr(record_starts, "_seems_to_start_quoted", lambda *_: False)
    text, rows = table_text(WORDS[encoding])
    assert rows_of(saved(tmp_path, text, encoding), 11, encoding=encoding) == rows


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16", "iso2022_jp"])
def test_baskets_and_arff_have_the_same_rows(tmp_path, encoding):
    words = WORDS[encoding]
    baskets = [words[: 1 + row % 3] for row in range(N_ROWS)]
    lines = "".join(",".join(basket) + "\n" for basket in baskets)
    assert read(saved(tmp_path, lines, encoding), 3, encoding=encoding) == list(map(set, baskets))

    entries = [f"{row},{item}\n" for row, basket in enumerate(baskets) for item in basket]
    path = saved(tmp_path, "".join([f"{words[0]}\n\n", "order,item\n", *entries]), encoding)
    assert read(path, 3, encoding=encoding) == list(map(set, baskets))

    top = f"% {words[0]}\n@relation r\n@attribute '{words[1]}' string\n@data\n"
    path = saved(tmp_path, top + "".join(f"'{word}'\n" for word in words * 9), encoding)
    assert rows_of(path, 3, encoding=encoding) == [[word] for word in words * 9]


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16", "utf-16-be", "utf-32", "cp932"])
def test_two_spans_share_the_lines_wherever_they_meet(tmp_path, encoding):
    text = "".join(word + line_end for word in WORDS[encoding] for line_end in ("\n", "\r\n", "\r"))
    (file,) = find_files(saved(tmp_path, text, encoding), encoding)
    for edge in range(1, file.size):
        spans = (0, edge), (edge, file.size)
        read_back = b"".join(
            chunk.text[: len(chunk.text) - chunk.is_last].tobytes()
            for span in spans
            for chunk in read_chunks(file, 0, span)
        )
        assert read_back.decode().removeprefix("\ufeff") == text


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_a_rank_and_a_sample_read_only_their_own_part(tmp_path, monkeypatch, encoding):
    monkeypatch.undo()
    lines = [f"{row:6.1f},é\n" for row in range(100_000)]
    source = open_table(saved(tmp_path, "".join(lines), encoding), encoding=encoding)

    def bytes_read(world):
        before = world.recorder.usage.read_bytes()
        assert read_share(world, source).rows == len(lines)
        return world.allgather(world.recorder.usage.read_bytes() - before, label="bytes")

    run(bytes_read, n_ranks=1)  # This loads the code.
    assert run(bytes_read, n_ranks=4, transport="simulated").result.max() < 0.3 * source.size

    window = source.size // 2, source.size // 2 + 1000
    sample = run(lambda world: read_spans(world, source, [window], 0.01), n_ranks=1).result
    starts = np.cumsum([0, *map(len, lines)]) if encoding == "cp1252" else 2 + 2 * np.cumsum([0, *map(len, lines)])
    assert sample.values[0].between(0, sample.rows).tolist() == list(range(*np.searchsorted(starts, window)))


@pytest.mark.parametrize(("ranks", "is_gzipped"), [(3, False), (1, True)])
@pytest.mark.parametrize(
    ("encoding", "other_bytes"), [("cp1252", b"\x81"), ("utf-16-le", b"\x00\xdc"), ("iso2022_jp", b"\xff")]
)
def test_a_fault_far_down_is_named_by_its_line(tmp_path, monkeypatch, encoding, other_bytes, is_gzipped, ranks):
    monkeypatch.undo()
    good = f"1.5,{WORDS.get(encoding, 'é')[0]}\r\n" * 12_000
    stored = f"x,y\r\n{good}2,".encode(encoding) + other_bytes + f"\r\n{good}".encode(encoding)
    with pytest.raises(InputError, match=f"data, line 12002: not {encoding} text; give the right --encoding"):
        rows_of(saved(tmp_path, stored, encoding, is_gzipped), ranks, encoding=encoding)
    with pytest.raises(InputError, match="data, line 12002: has 3 fields"):
        rows_of(saved(tmp_path, f"x,y\r\n{good}2,a,b\r\n{good}", encoding, is_gzipped), ranks, encoding=encoding)
    with pytest.raises(InputError, match="data, line 12002 has 'many'"):
        rows_of(saved(tmp_path, f"x,y\r\n{good}many,a\r\n{good}", encoding, is_gzipped), ranks, encoding=encoding)


@pytest.mark.parametrize(
    ("stored", "encoding", "message"),
    [
        ("x,y\n1,é\n".encode("cp1252"), None, "line 2: not UTF-8 text; give its --encoding"),
        ("x,y\n1,é\n".encode("utf-16"), None, "line 1: not UTF-8 text; give its --encoding"),
        ("x,y\n1,é\n".encode("utf-16"), "cp1252", "line 1: not cp1252 text"),
        ("x,y\n1,é\n".encode(), "utf-16", "line 1: lacks the byte order mark"),
        ("x,y\n1,é\n".encode("utf-16")[:-1], "utf-16", "line 2: not utf-16-le text"),
    ],
)
def test_no_encoding_is_guessed(tmp_path, stored, encoding, message):
    with pytest.raises(InputError, match=message):
        open_table(saved(tmp_path, stored, encoding), encoding=encoding)


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_a_fault_among_baskets_is_named_by_its_line(tmp_path, encoding):
    path = saved(tmp_path, "é,éé\né\n" * 30 + 'é,"open\né\n', encoding)
    with pytest.raises(InputError, match="data, line 61: a quote is not closed"):
        read(path, 2, encoding=encoding)


def test_the_cache_tells_encodings_apart(tmp_path):
    path = saved(tmp_path, "é,a\né\n", "cp1252")
    assert read(path, encoding="cp1252", cache=str(tmp_path / "cache")) == [{"é", "a"}, {"é"}]
    assert read(path, encoding="cp1251", cache=str(tmp_path / "cache")) == [{"й", "a"}, {"й"}]


def test_an_encoding_leaves_a_numpy_file_alone(tmp_path):
    np.save(tmp_path / "t.npy", np.eye(2))
    assert bspmine.read_table(tmp_path / "t.npy", encoding="utf-16").rows == 2
