"""Compiles CUDA C++ with NVRTC, which needs no GPU and no driver."""

from __future__ import annotations

from typing import Any

from cuda.bindings import nvrtc

from lanewise.tensor.errors import DeviceError

OPTIONS = ("--std=c++17", "--fmad=false")


def version() -> str:
    try:
        return "NVRTC {}.{}".format(*_checked(nvrtc.nvrtcVersion()))
    except RuntimeError as error:
        raise DeviceError("NVRTC is missing: install Lanewise with its `cuda` extra") from error


def compile_source(source: str, architecture: str) -> bytes:
    """A cubin for an architecture such as "sm_90"."""
    (program,) = _checked(nvrtc.nvrtcCreateProgram(source.encode(), b"lanewise.cu", 0, [], []))
    try:
        options = [option.encode() for option in (*OPTIONS, f"--gpu-architecture={architecture}")]
        (status,) = nvrtc.nvrtcCompileProgram(program, len(options), options)
        if status != nvrtc.nvrtcResult.NVRTC_SUCCESS:
            log = bytes(*_checked(nvrtc.nvrtcGetProgramLogSize(program)))
            _checked(nvrtc.nvrtcGetProgramLog(program, log))
            raise DeviceError(
                f"NVRTC cannot compile for {architecture}: {log.decode().rstrip(chr(0))}"
            )
        cubin = bytes(*_checked(nvrtc.nvrtcGetCUBINSize(program)))
        _checked(nvrtc.nvrtcGetCUBIN(program, cubin))
        return cubin
    finally:
        nvrtc.nvrtcDestroyProgram(program)


def _checked(returned: tuple[Any, ...]) -> list[Any]:
    status, *values = returned
    if status != nvrtc.nvrtcResult.NVRTC_SUCCESS:
        raise DeviceError(f"NVRTC failed with {status.name}")
    return values
