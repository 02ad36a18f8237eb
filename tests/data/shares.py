from bspmine.data.baskets.read import read_share
from bspmine.data.baskets.sniff import open_source
from bspmine.runtime import run


def shares(path, ranks, layout=None, **options):
    """Each rank's baskets as sets, once their global row numbers have been checked."""
    source = open_source(path, **options)

    def program(world):
        return world.allgather_objects(read_share(world, source, layout), label="shares")

    everyone, row = run(program, n_ranks=ranks).result, 0
    for block in (block for share in everyone for block in share.blocks):
        assert block.first_row == row
        row += block.rows
    assert all((share.rows, share.names) == (row, everyone[0].names) for share in everyone)
    assert all(len(set(basket)) == len(basket) for share in everyone for basket in share)
    return [[set(basket) for basket in share] for share in everyone]


def read(path, ranks=1, **options):
    return [basket for share in shares(path, ranks, **options) for basket in share]
