"""The HTTP `Retry-After` header."""

import math
import time
from contextlib import suppress
from email.utils import parsedate_to_datetime


def parse_retry_after(header: str) -> float | None:
    """Return the delay in seconds that `header` gives as a finite number or an HTTP date, or else None."""
    with suppress(ValueError):
        seconds = float(header)
        return seconds if math.isfinite(seconds) else None
    with suppress(ValueError):
        return parsedate_to_datetime(header).timestamp() - time.time()
    return None
