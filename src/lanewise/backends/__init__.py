"""Back ends: each turns patterns into something that runs on one kind of device."""
