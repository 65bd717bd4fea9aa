"""The translation to SPIR-V: compute shaders for Vulkan 1.2."""
