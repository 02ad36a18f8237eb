"""Read baskets: rows that are sets of items, such as the products of one sale.

`sniff` looks at the files and decides their format, by the `guess_` modules. `read` then gives each rank its shard as
`blocks.Baskets`: through `lines` for text that has one basket a line, and through `tables` for all that becomes Arrow
columns. `memory` does the same for Python objects.
"""
