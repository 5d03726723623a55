"""Each operator: its checks, its result and its formula. None knows a device or writes a loop."""
