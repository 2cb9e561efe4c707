"""The exceptions that the runtime raises on purpose."""


class RunError(Exception):
    """An expected error that ends the run. Its message goes to the log and receipt, without a traceback."""


class MachineError(RunError):
    """Reading a study failed because of the machine, such as an I/O error, so a retry may succeed."""


class PluginError(RunError):
    """A user's recipe or model raised an exception, or returned something other than what it declares.

    If this happens while a study is read or predicted, only that study fails, and the traceback is logged.
    """
