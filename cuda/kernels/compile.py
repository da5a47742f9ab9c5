"""Compiles the kernels to all.ptx with NVRTC 12.0, whose PTX every CUDA 12 driver takes."""

import ctypes
import sys
from importlib.metadata import distribution
from pathlib import Path

HERE = Path(__file__).parent
# Without fused multiply-adds of the compiler's choosing, scores have the same bits as the CPU's.
OPTIONS = ["--gpu-architecture=compute_75", "--std=c++17", "--fmad=false", f"-I{HERE}"]


def compiled() -> str:
    package = distribution("nvidia-cuda-nvrtc-cu12")
    ctypes.CDLL(str(package.locate_file("nvidia/cuda_nvrtc/lib/libnvrtc-builtins.so.12.0")))
    nvrtc = ctypes.CDLL(str(package.locate_file("nvidia/cuda_nvrtc/lib/libnvrtc.so.12")))
    program, source = ctypes.c_void_p(), (HERE / "all.cu").read_bytes()

    def text(name: str) -> str:
        size = ctypes.c_size_t()
        getattr(nvrtc, f"nvrtcGet{name}Size")(program, ctypes.byref(size))
        buffer = ctypes.create_string_buffer(size.value)
        getattr(nvrtc, f"nvrtcGet{name}")(program, buffer)
        return buffer.value.decode()

    nvrtc.nvrtcCreateProgram(ctypes.byref(program), source, b"all.cu", 0, None, None)
    options = (ctypes.c_char_p * len(OPTIONS))(*map(str.encode, OPTIONS))
    if nvrtc.nvrtcCompileProgram(program, len(options), options) or text("ProgramLog"):
        sys.exit(text("ProgramLog"))
    return text("PTX")


if __name__ == "__main__":
    Path(sys.argv[1] if sys.argv[1:] else HERE / "all.ptx").write_text(compiled())
