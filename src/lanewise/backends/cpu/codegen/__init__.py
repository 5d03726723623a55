"""From kernel functions to loaded machine code."""
