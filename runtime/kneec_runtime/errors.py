"""The one exception that the runtime raises on purpose."""


class RunError(Exception):
    """A cause that ends the run. Its text goes to the log and the receipt, without a traceback."""
