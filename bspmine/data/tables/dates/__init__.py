"""Read dates, times and durations from text. `data.times` says what numbers they become.

`formats` and `spellings` describe how times are written, `parsing` converts cells by one spelling, and `findings` holds
what a rank has learnt of a column. Only `parsing` loads Arrow.
"""
