"""Which ops share a kernel. It asks the generators, and knows none by name."""
