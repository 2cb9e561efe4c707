"""Runtime code that is needed only on the user's own machine, and is left out of kernels."""
