"""What the `opencl` and `cuda` back ends share: everything but the calls into their drivers."""
