import subprocess
from pathlib import Path

from helpers import ROOT

import annpar


def test_a_c_program_uses_the_header(tmp_path):
    library, program = Path(annpar.__file__).with_name("libannpar.so"), tmp_path / "program"
    flags = ["-std=c99", "-pedantic", "-Wall", "-Wextra", "-Werror", "-I", ROOT / "capi"]
    subprocess.run(["cc", *flags, ROOT / "tests" / "c_api.c", library, "-o", program], check=True)
    assert subprocess.run([program], timeout=60).returncode == 0
