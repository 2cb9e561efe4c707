"""What only the user's own machine needs. This package is left out of kernels."""
