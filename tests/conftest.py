import pytest
from hypothesis import settings

pytest.register_assert_rewrite("helpers")

settings.register_profile("quick", derandomize=True, deadline=None, max_examples=40)
settings.load_profile("quick")
