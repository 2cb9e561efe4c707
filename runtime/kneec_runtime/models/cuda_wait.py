"""Makes a process sleep while it waits for its GPU. By default CUDA spins on a whole core."""

import ctypes

_CU_CTX_SCHED_BLOCKING_SYNC = 0x04


def sleep_while_waiting(index: int) -> bool:
    """Turns on blocking synchronisation for `cuda:index`, and returns whether the driver accepted it.

    torch has no such setting, so this sets the flag on the primary CUDA context, which torch uses.
    """
    try:
        driver = ctypes.CDLL("libcuda.so.1")
        set_flags = driver.cuDevicePrimaryCtxSetFlags_v2
    except (OSError, AttributeError):
        return False
    device = ctypes.c_int()
    # Each call returns 0 on success.
    return not (
        driver.cuInit(0)
        or driver.cuDeviceGet(ctypes.byref(device), index)
        or set_flags(device, _CU_CTX_SCHED_BLOCKING_SYNC)
    )
