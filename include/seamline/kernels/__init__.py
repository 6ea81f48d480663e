"""What numba kernels need: compilation, text in a form that they can read and compare, and stable hashes."""
