"""Each page's Python examples run, in order, as one program."""

import pytest
from examples import examples
from helpers import ROOT, run

PAGES = [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")]
EXAMPLES = {page.name: code for page in PAGES if (code := examples(page))}
del EXAMPLES["kafka.md"], EXAMPLES["ray.md"]  # they run where their servers do


@pytest.mark.parametrize("page", sorted({"README.md", *EXAMPLES}))
def test_examples_run(page, tmp_path):
    run(f"exec({EXAMPLES[page]!r}, {{'__name__': '__main__'}})", cwd=tmp_path)
