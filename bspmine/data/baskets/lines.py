"""Read text that has one basket a line, such as "1 5 9" or "whole milk,bread". Each chunk of text becomes one block."""

from collections.abc import Hashable, Iterator

import numpy as np

from bspmine.backend.kernel import kernel
from bspmine.data.baskets import line_parser
from bspmine.data.baskets.blocks import BasketBlock, Slab
from bspmine.data.baskets.comments import Comments
from bspmine.data.baskets.fragments import after_last_field, fragments
from bspmine.data.baskets.source import BasketPart
from bspmine.data.baskets.spill import BlockStore
from bspmine.data.baskets.tokens import WORD_BYTES, Tokens
from bspmine.data.baskets.vocabulary import ItemVocabulary
from bspmine.data.chunks import WORKLOAD, Span, TextChunk, read_chunks
from bspmine.data.files import NOT_TEXT, File
from bspmine.data.quotes import double_escaped_quotes
from bspmine.errors import InputError

_FAULTS = {
    line_parser.OPEN_QUOTE: "a quote is not closed on its line; close it, or double it inside a quoted name",
    line_parser.TEXT_AFTER_QUOTE: "text follows a closing quote; double any quote inside a quoted name",
    line_parser.NUL_BYTE: "holds a NUL byte, so the file is damaged or not text; mend the line",
}


class LineReader:
    """Holds what a rank has parsed so far.

    Attributes
    ----------
    store
        The blocks.
    names, tokens
        The name of each local code, and the parser's hash table from names to codes.
    vocabulary
        It spills the names when they pass the budget. Codes then start again from 0.
    offset_slab, item_slab
        The memory from which the blocks' arrays are taken.
    """

    def __init__(self, store: BlockStore) -> None:
        self.store = store
        self.names: list[Hashable] = []
        self.tokens = Tokens()
        self.vocabulary = ItemVocabulary(store.budget)
        self.offset_slab = Slab()
        self.item_slab = Slab()

    def read(self, part: BasketPart, span: Span) -> Iterator[None]:
        """Parse the lines that begin in a range of a file's bytes. Yield after each block, for reports of progress."""
        # Under a memory limit, a line that is longer than a chunk is read in fragments.
        split = after_last_field(part.separator) if self.store.has_limit else None
        chunks = read_chunks(part.file, part.body, span, split=split)
        has_ids = bool(part.schema.id_columns)
        comments = part.schema.comments
        line_has_row = False
        is_in_comment = False
        for chunk, continues_line in fragments(part.file, chunks):
            if continues_line and is_in_comment:
                continue
            start = 0
            if not continues_line:
                start = line_parser.comment_length(chunk.text, 0, ord(part.separator), comments.value)
            is_in_comment = start > 0
            # A line's first fragments may be all blanks. Its row, and its id, then begin in a later one.
            continues_row = continues_line and line_has_row
            parse_lines(self, part.file, chunk, part.separator, has_ids and not continues_row, comments, start)
            if continues_row:
                self.store.continue_row()
            line_has_row = continues_row or self.store.blocks[-1].rows > 0

            if self.vocabulary.is_full:
                self.tokens = Tokens()
                self.vocabulary.spill(self.names, self.store.blocks)
            yield


@kernel("bytes", "items", "names", workload=WORKLOAD)
def parse_lines(
    reader: LineReader,
    file: File,
    chunk: TextChunk,
    separator: str,
    has_ids: bool = False,
    comments: Comments = Comments.NONE,
    start: int = 0,
) -> tuple[None, tuple[int, ...]]:
    """Add a chunk's baskets to the reader as one block, from its byte `start` on. An empty line is no basket.

    The units are the chunk's bytes, the items in its baskets, and the names that are new.
    """
    double_escaped_quotes(chunk.text, separator)
    # An item, and so a row, takes at least two bytes.
    most_items = len(chunk.text) // 2 + 2
    offsets = reader.offset_slab.peek(most_items)
    items = reader.item_slab.peek(most_items)
    unquoted = np.empty(len(chunk.text) + WORD_BYTES, np.uint8)
    offsets[0] = 0
    position = start
    n_rows = 0
    while True:
        status, position, n_rows = line_parser.parse_baskets(
            chunk.text,
            position,
            ord(separator),
            has_ids,
            comments.value,
            *reader.tokens.arrays,
            offsets,
            n_rows,
            items,
            unquoted,
        )
        if status == line_parser.DONE:
            break
        if status != line_parser.TABLE_FULL:
            raise InputError(f"{file.place(chunk.position + file.length_of(chunk.text[:position]))}: {_FAULTS[status]}")
        reader.tokens.grow()

    new_names = _decoded(reader.tokens.names(len(reader.names)), file, chunk)
    reader.names += new_names
    reader.vocabulary.account_for(new_names)

    n_items = int(offsets[n_rows])
    stays_in_memory = reader.store.add(BasketBlock(offsets[: n_rows + 1], items[:n_items]))
    if stays_in_memory:
        reader.offset_slab.keep(n_rows + 1)
        reader.item_slab.keep(n_items)
    return None, (len(chunk.text), n_items, len(new_names))


def _decoded(names: list[bytes], file: File, chunk: TextChunk) -> list[str]:
    """Decode names that were found in a chunk. One that is not UTF-8 is refused with its line."""
    try:
        return [name.decode() for name in names]
    except UnicodeDecodeError as error:
        position = max(chunk.text.tobytes().find(error.object), 0)
        raise InputError(f"{file.place(chunk.position + position)}: {NOT_TEXT}") from None
