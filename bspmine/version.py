"""The release, and when this process first imported it."""

import time

__version__ = "0.7.0"

IMPORTED_AT = time.time()
