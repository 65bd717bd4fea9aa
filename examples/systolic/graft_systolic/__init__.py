"""A simulated systolic array, and its back end for Graft."""
