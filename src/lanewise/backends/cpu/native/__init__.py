"""The parts of the runtime that run as machine code, written in the kernel language."""
