"""The log of a long-running command."""

import logging


def log_to_stderr(*, others: int = logging.INFO) -> None:
    """`others` is the lowest level shown for loggers outside `berth_scheduler`, such as kopf's."""
    logging.basicConfig(level=others, format="%(asctime)s %(levelname)s %(message)s")
    logging.getLogger("berth_scheduler").setLevel(logging.INFO)
