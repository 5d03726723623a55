"""What every back end does to a pattern before it picks a schedule."""
