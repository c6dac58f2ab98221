"""NumPy maths that knows no format.

A convention on which formats or runtimes differ is a keyword annotated `Literal` or `bool`, and the analysis tries
each listed value. Kernels never change their inputs, and keep float32 as float32.
"""
