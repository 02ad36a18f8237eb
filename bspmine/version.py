"""The release, and when this process first imported it."""

import time

__version__ = "0.9.0"

IMPORTED_AT = time.time()
