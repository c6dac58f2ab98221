"""One file for each outside runtime, and the loop that serves them in a worker process.

The worker may be another Python, 3.9 or later, without modeldbg. So everything here imports only its neighbours,
the standard library, NumPy 1.24 or later, and its own runtime, and that only inside functions.
"""
