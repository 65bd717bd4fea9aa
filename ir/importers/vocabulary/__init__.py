"""What the importers build `nn` ops with: `tensor.Tensor`, and the folding and checking of sizes beneath it."""
