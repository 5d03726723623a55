"""Element types, tensor descriptions, quantization, and taking in the caller's arrays."""
