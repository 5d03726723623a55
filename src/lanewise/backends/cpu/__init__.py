"""The CPU back end: schedules, code generation through LLVM, and the native runtime."""
