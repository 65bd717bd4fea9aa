"""Kernel generators for the host. Each turns an `nn.fused` group into `scf` and `vector` ops."""
