"""The examples in a page of the docs. As a script, it runs those of the README."""

import os
import re
import tempfile
from pathlib import Path


def examples(page, language="python"):
    return "\n".join(re.findall(rf"```{language}\n(.*?)```", page.read_text("utf-8"), re.DOTALL))


if __name__ == "__main__":
    code = examples(Path(__file__).resolve().parents[1] / "README.md")
    assert "annpar.Retriever" in code
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        exec(code, {"__name__": "__main__"})
    print("The README's examples have run.")
