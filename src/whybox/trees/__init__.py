"""One tree format, a reader per library, and the Numba kernels."""
