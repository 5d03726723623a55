"""The kernel language: typed values, statements, a tracing builder, a verifier and vector math."""
