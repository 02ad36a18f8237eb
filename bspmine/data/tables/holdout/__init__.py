"""Hold out rows by one of a table's columns: the latest rows by a time, or whole groups.

Both take the same three steps, while the table is read.

1. `opening` finds the column, and arranges for it to be read even if it is no attribute.
2. `keys` gives each row a *key*, a uint64 that rises with its time, or that is a hash of its group.
3. `cutting` finds the key from which on about the wanted fraction of the rows lies, and marks those rows.

Rows with equal keys stay on one side of the cut, which depends on neither the order of the rows nor the ranks.
"""
