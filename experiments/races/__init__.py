"""The scoreboard's parts. `cases` lists the races, and each `peers_` module has one family's rivals."""
