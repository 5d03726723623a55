"""A kernel for each pattern, in terms of work-groups and their threads."""
