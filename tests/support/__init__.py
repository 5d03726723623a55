"""What the tests share: references, sample data, guarded memory and child processes."""
