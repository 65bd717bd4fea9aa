"""What the GPUs' back ends share: everything but the calls into their drivers."""
