"""How long to wait before opening a lost device again."""

_FIRST_DELAY_S = 0.5
_LONGEST_DELAY_S = 5.0


def retry_delay(failures: int) -> float:
    """Soon at first, since most losses are brief, then seldom, since each try starts a process."""
    return min(_FIRST_DELAY_S * failures, _LONGEST_DELAY_S)
