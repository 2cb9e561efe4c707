"""Retries a lane's work when memory runs out or compiled code fails."""

from collections.abc import Callable, Iterable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass

from kneec_runtime.errors import PluginError, RunError
from kneec_runtime.models.batching import Batching
from kneec_runtime.models.device import Device, is_out_of_memory
from kneec_runtime.models.members import LaneMember
from kneec_runtime.models.routes.compiler import CompiledRouteError
from kneec_runtime.plan import Family


@dataclass
class ErrorRecovery:
    """Recovers from errors by halving batch sizes and by falling back from compiled to eager code."""

    device: Device
    members: Iterable[LaneMember]
    """All of the lane's members.

    They are needed because members that share a batch size must stop using compiled code together.
    """
    halvings: int = 0

    def run[Result](
        self,
        work: Callable[[], Result],
        family: Family,
        batching: Batching,
        running: Sequence[LaneMember] = (),
    ) -> Result:
        """Calls `work`, and retries with smaller batches or without compiled code if either causes a failure.

        If nothing helps, the changes are undone, so that one huge study does not slow down all the others.
        """
        with ExitStack() as undo:
            while True:
                try:
                    result = work()
                except (CompiledRouteError, RuntimeError) as error:
                    batchings = {batching, *(own for member in running for own in member.batchings)}
                    for own in batchings:
                        undo.callback(setattr, own, "size", own.size)
                    reason = self._handle_error(error, family, batchings)
                else:
                    undo.pop_all()
                    return result
                # This runs outside the `except` block, whose traceback keeps the failed batch's tensors
                # alive.
                for encoder in (each for member in self.members for each in member.encoders):
                    if encoder.batching in batchings:
                        undo.callback(vars(encoder.choice).update, dict(vars(encoder.choice)))
                        encoder.choice.leave_compiler(reason)
                self.device.release()

    def _handle_error(self, error: Exception, family: Family, batchings: Iterable[Batching]) -> str:
        """Halves the batches if memory ran out, and returns the reason to stop compiling.

        Other errors are raised.
        """
        if isinstance(error, CompiledRouteError):
            return f"compiled code failed during the run: {error}"
        if not is_out_of_memory(error):
            raise error
        if not [batching for batching in batchings if batching.halve()]:
            # Studies of arrays differ in size, so the next one may well fit.
            kind = PluginError if family.takes_arrays else RunError
            raise kind(f"family {family.name} is out of memory even with a batch of one image") from error
        self.halvings += 1
        return "memory ran out, and the smaller batches were not compiled"
