"""The Contract pattern: products of matrices, and convolutions."""
