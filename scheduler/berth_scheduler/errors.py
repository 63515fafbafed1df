"""The error that users see."""


class BerthError(Exception):
    """Something the user can mend. Its message is one line that names the cause."""
