"""The built-in passes, a file or a folder each."""
