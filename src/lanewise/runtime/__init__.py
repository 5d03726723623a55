"""Turns one definition of an operator into its call, `validate`, `configure` and `run`."""
