"""The built-in dialects. Each module or package exposes a `dialect`."""
