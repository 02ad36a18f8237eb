"""Look at a file in Weka's ARFF as a part of a table. `arff_pieces` reads its rows."""

from dataclasses import dataclass, field

from bspmine.data.arff import ArffHeader, read_header
from bspmine.data.files import File
from bspmine.data.tables.source import TablePart


@dataclass(frozen=True)
class ArffPart(TablePart):
    """A part whose `header` declares its columns."""

    header: ArffHeader = field(kw_only=True)


def look_at(file: File) -> ArffPart:
    """Read the declarations at the top of the file."""
    header = read_header(file)
    attributes = list(enumerate(header.attributes))
    text = frozenset(position for position, attribute in attributes if attribute.kind != "numeric")
    formats = {position: attribute.date_format for position, attribute in attributes if attribute.kind == "date"}
    return ArffPart(
        file,
        "arff",
        header.names,
        body=header.body,
        skipped_lines=header.n_lines,
        text=text,
        date_formats=formats,
        header=header,
    )
