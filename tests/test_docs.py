"""Each page's Python examples run, in order, as one program."""

import re

import pytest
from helpers import ROOT, run

EXAMPLES = {
    page.name: "\n".join(blocks)
    for page in [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")]
    if (blocks := re.findall(r"```python\n(.*?)```", page.read_text("utf-8"), re.DOTALL))
}


@pytest.mark.parametrize("page", sorted({"README.md", *EXAMPLES}))
def test_examples_run(page, tmp_path):
    run(f"exec({EXAMPLES[page]!r}, {{'__name__': '__main__'}})", cwd=tmp_path)
