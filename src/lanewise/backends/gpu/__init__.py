"""The GPU back end: schedules, one C emitter with two dialects, and the OpenCL and CUDA drivers."""
