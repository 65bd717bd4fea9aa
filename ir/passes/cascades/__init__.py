"""What `fit-memory` and `legalize` both know of an `nn.cascade`: its stages, their turns, and its kernel."""
