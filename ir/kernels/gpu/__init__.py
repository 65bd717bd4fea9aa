"""The schedules of GPU kernels."""
