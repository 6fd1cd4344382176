"""Time a call."""

import time


def seconds(function, *arguments):
    """Return the processor time of a call."""
    start = time.process_time()
    function(*arguments)
    return time.process_time() - start
