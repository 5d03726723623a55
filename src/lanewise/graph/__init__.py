"""Whole networks: a graph of operators, the passes that rewrite it, and the model that runs it."""
