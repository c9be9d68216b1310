"""Loaded only by the processes that the soak runs under libfaketime.

Its release 0.9.10 garbles the absolute monotonic deadline of Python's `time.sleep`, so they sleep relatively.
"""

import select
import time

time.sleep = lambda seconds: select.select([], [], [], seconds) and None
