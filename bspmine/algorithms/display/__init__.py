"""How a result shows itself: in the terminal, in a run's result.html, and in a notebook.

A result has a method `display`, which returns a `Display`: a headline and a list of `parts`, such as tables, bars and
curves. The parts hold plain data, and this package turns them into text or HTML. `models.model_display` gives the
parts that every model of a table has. Nothing here imports a plotting library, and every part has a bounded size.
"""

RESULT_PAGE = "result.html"
"""Every run writes its result's display to this file."""
