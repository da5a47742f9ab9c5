"""Each page's Python examples run, in order, as one program."""

import re

import pytest
from examples import examples
from helpers import ROOT, run

PAGES = [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")]
EXAMPLES = {page.name: code for page in PAGES if (code := examples(page))}
del EXAMPLES["kafka.md"], EXAMPLES["ray.md"]  # they run where their servers do
# A page is in the first suite whose pattern its code has, or else in `core`.
PATTERNS = {
    "peers": r"(import|from) (faiss|hnswlib)",
    "frameworks": r"(import|from) (annpar\.)?(langchain|llama_index|sklearn)",
    "emulated-gpu": r"\bcuda\b|\.devices\(",
}


def in_its_suite(page):
    code = re.sub(r"#.*", "", EXAMPLES[page])
    suite = next((name for name, pattern in PATTERNS.items() if re.search(pattern, code)), "core")
    return pytest.param(page, marks=pytest.mark.suite(suite))


@pytest.mark.parametrize("page", [in_its_suite(page) for page in sorted({"README.md", *EXAMPLES})])
def test_examples_run(page, tmp_path):
    run(f"exec({EXAMPLES[page]!r}, {{'__name__': '__main__'}})", cwd=tmp_path)
