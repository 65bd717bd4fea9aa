"""Facts about programs: aliases, lifetimes and memory packing."""
