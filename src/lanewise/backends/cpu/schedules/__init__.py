"""A loop nest for each pattern, and the choice between them."""
