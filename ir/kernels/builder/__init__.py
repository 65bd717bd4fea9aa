"""The one `KernelBuilder`: it builds `arith`, `math`, `vector` and `scf` ops, for every device."""
