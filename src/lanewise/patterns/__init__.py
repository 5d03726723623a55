"""Device-neutral descriptions of work. Operators write them and back ends schedule them."""
