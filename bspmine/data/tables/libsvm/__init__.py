"""Read LIBSVM and SVMlight files as sparse tables.

A line such as `+1 3:0.5 17:2` has a *label*, and then *entries*: the index of a feature, a colon and its value. The
table's first column is the label, and the features follow under their indices as names.

`recognising` tells the format from a file's head, `source` follows the options, `parsing` turns text into entries,
and `reading` makes the table of all ranks' rows. Only the last two load compiled code.
"""
