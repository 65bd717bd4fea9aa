"""Loading, compiling and interpreting: what `import ir` offers.

A model that is in the cache must load without the compiler, whose import takes longer than all the rest. So
`compiling`, and what it imports at its top, import the compiler inside the functions that need it. A shared
library must load even where llvmlite, onnx and Lark are not installed, so the same goes for those.
"""
