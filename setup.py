"""Builds the Go library and its cffi declarations into the package."""

import os
import re
import subprocess
from pathlib import Path

from cffi import FFI
from setuptools import Distribution, setup
from setuptools.command.bdist_wheel import bdist_wheel
from setuptools.command.build_py import build_py

ROOT = Path(__file__).parent.resolve()


class BuildWithGo(build_py):
    def run(self) -> None:
        super().run()
        package = (ROOT / "python" if self.editable_mode else Path(self.build_lib)) / "annpar"
        library = (package / "libannpar.so").resolve()
        flags = ["-buildmode=c-shared", "-buildvcs=false", "-trimpath", "-ldflags=-w"]
        environment = {**os.environ, "CGO_ENABLED": "1"}
        command = ["go", "build", *flags, "-o", str(library), "./capi"]
        subprocess.run(command, cwd=ROOT, env=environment, check=True)
        library.with_suffix(".h").unlink()

        header = (ROOT / "capi" / "annpar.h").read_text("utf-8")
        (package / "annpar.h").write_text(header, "utf-8")
        _, declarations, _ = re.split(r"/\* The declarations .*cffi.*\*/", header)
        ffi = FFI()
        ffi.cdef(declarations)
        ffi.set_source("annpar._native._ffi", None)
        ffi.emit_python_code(str(package / "_native" / "_ffi.py"))


class NativeDistribution(Distribution):
    def has_ext_modules(self) -> bool:
        return True


class WheelForEveryPython(bdist_wheel):
    """The library does not use Python's C API, so the wheel depends on the platform alone."""

    def get_tag(self) -> tuple[str, str, str]:
        return "py3", "none", super().get_tag()[2]


setup(
    distclass=NativeDistribution,
    cmdclass={"build_py": BuildWithGo, "bdist_wheel": WheelForEveryPython},
)
