"""A simulated accelerator for Graft: its back end, and its driver in C."""
