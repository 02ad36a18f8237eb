"""Check by its values whether a table is long, once its columns' names or the user's options suggest so.

A word such as "order" or "product" may just as well be an item that has a column of its own. So the names alone never
decide. Where the values fit two formats or none, the table is refused, with the option that settles it.
"""

import re
from itertools import chain

from bspmine.data.baskets import printed_lists
from bspmine.data.baskets.columns import (
    choose_column,
    given_id_columns,
    guessed_id_columns,
    named_like_ids,
    named_like_items,
)
from bspmine.data.baskets.flags import are_flags, are_flags_of_one_spelling, are_ids, has_both_flags
from bspmine.data.baskets.options import BasketReading
from bspmine.data.baskets.table_sample import SampledCells
from bspmine.data.head import numeric
from bspmine.errors import InputError

_ZERO = re.compile(r"0([.,]0*)?")
_DIGIT = re.compile(r"\d([.,]0*)?")
_FRACTION = re.compile(r"-?\d+[.,]\d?[1-9]0?")


def long_or_other_format(sample: SampledCells, reading: BasketReading) -> str:
    """Return "long", or else "onehot" or "lines" if that is what the values are."""
    given_ids = list(given_id_columns(sample, reading))
    id_columns = given_ids or named_like_ids(sample.names)
    if reading.item_column is None:
        item_columns = [column for column in named_like_items(sample.names) if column not in id_columns]
    else:
        item_columns = [choose_column(sample, "item", reading.item_column, [])]

    if len(item_columns) == 1 and _holds_whole_baskets(sample, id_columns, item_columns[0]):
        return "lines"
    if reading.item_column is not None:
        return "long"
    if given_ids:
        return "onehot" if _is_onehot_beside(sample, given_ids) else "long"
    if not id_columns or not item_columns:
        return "long"
    if _is_onehot_despite_names(sample, id_columns, item_columns):
        return "onehot"
    _check_fit(sample, id_columns, item_columns)
    return "long"


def _holds_whole_baskets(sample: SampledCells, id_columns: list[int], item_column: int) -> bool:
    """Return whether the column of items has a basket in each cell. Refuse the table if it may or may not."""
    cells = sample.column(item_column)
    ids = list(zip(*sample.some_columns(id_columns or sample.other_than([item_column])[:1]), strict=False))
    are_ids_distinct = len(set(ids)) == len(ids)
    name = sample.names[item_column]
    remedy = f"give --format lines --item-column {item_column + 1}"
    if printed_lists.are_surely_lists(cells):
        if not are_ids_distinct:
            raise InputError(
                f"{sample.where}: column {name!r} holds lists, but ids repeat; {remedy} if each list is a basket, "
                "or --format long if it is one item"
            )
        return True
    are_cells_varied = len(cells) > 1 and 4 * len(set(cells)) >= len(cells)
    if ids and are_ids_distinct and are_cells_varied and printed_lists.inner_separator(cells):
        raise InputError(
            f"{sample.where}: no id repeats, so column {name!r} may hold whole baskets; {remedy} if it does, "
            "or else --format long"
        )
    return False


def _is_onehot_beside(sample: SampledCells, id_columns: list[int]) -> bool:
    """Return whether each row has its own id in these columns, and there are several others that all hold flags."""
    others = sample.other_than(id_columns)
    if len(others) < 2 or not are_flags(sample.column(others[0])):
        return False
    ids = sample.rows([column for column in id_columns if column < len(sample.columns)])
    return len(set(map(tuple, ids))) == len(ids) and are_flags(chain(*sample.some_columns(others)))


def _is_onehot_despite_names(sample: SampledCells, id_columns: list[int], item_columns: list[int]) -> bool:
    """Return whether the columns that are named as a long table's belong to a one-hot table. Refuse it in doubt."""
    ids = list(chain(*sample.some_columns(id_columns)))
    items = list(chain(*sample.some_columns(item_columns)))
    has_flag_ids = any(map(are_flags_of_one_spelling, sample.some_columns(id_columns)))
    has_flag_items = any(map(are_flags_of_one_spelling, sample.some_columns(item_columns)))
    if not has_flag_ids and not has_flag_items:
        return False

    flag_columns = sample.other_than(guessed_id_columns(sample, "onehot"))
    cells = set(chain(*sample.some_columns(flag_columns)))
    fits_onehot = all(map(are_flags_of_one_spelling, sample.some_columns(flag_columns)))
    # The top of a sorted long table may have only the id 1, or only the item 1.
    is_varied = has_both_flags(cells) or (are_flags(cells) and not numeric(cells))
    if has_flag_ids and has_flag_items:
        is_onehot = fits_onehot and is_varied and (len(flag_columns) > 2 or are_flags_of_one_spelling(cells))
        is_in_doubt = fits_onehot or set(ids + items) != {"1"}
    elif has_flag_items:
        has_row_ids = any(map(are_ids, sample.some_columns(id_columns)))
        are_items_flags = has_both_flags(items) or not numeric(items)
        is_onehot = fits_onehot and has_row_ids and are_items_flags and len(flag_columns) > 1
        others = sample.some_columns(sample.other_than(id_columns))
        is_in_doubt = is_varied and (fits_onehot or (len(others) > 1 and are_flags(chain(*others))))
        is_in_doubt |= len(others) > 1 and has_both_flags(items)
    else:
        is_onehot = False
        is_in_doubt = fits_onehot and is_varied
    if is_in_doubt and not is_onehot:
        name = sample.names[(item_columns if has_flag_items else id_columns)[0]]
        raise _doubt(sample, f"column {name!r} holds only flags such as 0 and 1", "onehot|categorical")
    return is_onehot


def _check_fit(sample: SampledCells, id_columns: list[int], item_columns: list[int]) -> None:
    """Refuse a table whose values are unlike ids and items: counts or amounts, or the items of padded baskets."""
    id_name = sample.names[id_columns[0]]
    ids, items = sample.some_columns([id_columns[0], item_columns[0]])
    are_mostly_zeros = _has_many_zeros(ids) and _has_many_zeros(items)
    if len(sample.columns) > 2 and (are_mostly_zeros or _are_all_small_counts(sample, ids, items)):
        raise _doubt(sample, f"column {id_name!r} seems to hold counts, which a one-hot table has as 1", "categorical")
    if len(id_columns) == 1 and 2 * sum(bool(_FRACTION.fullmatch(cell)) for cell in ids) > len(ids):
        raise _doubt(sample, f"column {id_name!r} seems to hold amounts, not ids", "categorical")

    # Files that were joined end to end repeat their header.
    id_words = {cell for cell in set(ids) if cell and cell != id_name and not numeric([cell])}
    n_shared = len(id_words.intersection([*items, sample.names[item_columns[0]]]))
    if n_shared and 5 * n_shared >= len(id_words):
        raise _doubt(sample, f"column {id_name!r} has the names of items, as if each row were a basket", "lines")


def _are_all_small_counts(sample: SampledCells, ids: list[str], items: list[str]) -> bool:
    """Return whether every column has only single digits and some zero, and most rows repeat an id and an item."""
    if 2 * len(set(zip(ids, items, strict=False))) > len(ids) or not all(map(_DIGIT.fullmatch, ids + items)):
        return False
    columns = sample.some_columns(sample.other_than([]))
    return all(all(map(_DIGIT.fullmatch, cells)) and any(map(_ZERO.fullmatch, cells)) for cells in columns)


def _has_many_zeros(cells: list[str]) -> bool:
    n_zeros = sum(bool(_ZERO.fullmatch(cell)) for cell in cells)
    return n_zeros > 1 and 3 * n_zeros >= len(cells)


def _doubt(sample: SampledCells, cause: str, other_formats: str) -> InputError:
    return InputError(
        f"{sample.where}: the names are those of a long table, but {cause}; give --format long|{other_formats}"
    )
