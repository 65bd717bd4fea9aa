"""Matmul and convolution on the host, for every element type that has a microkernel.

`nest` shares blocks of pixels and panels of columns among the threads. A method reads the input for them: in place or
from a patch (`direct`), without its padding (`clipped`), transformed (`winograd`, `strassen`), without its zeros
(`sparse`), or in `spans` for weights of a few bits (`coded`). `tile` has the loops of the sum, and `epilogue` takes the
sums from there to the result.
"""
