"""The exceptions that the runtime raises on purpose."""


class RunError(Exception):
    """A cause that ends the run. Its text goes to the log and the receipt, without a traceback."""


class MachineError(RunError):
    """The mount faltered or something ran short while a study was read. It may pass."""


class PluginError(RunError):
    """A user's recipe or model raised, or returned something else than it declares.

    While a study is read or predicted, it fails only that study. The traceback of its cause is logged.
    """
