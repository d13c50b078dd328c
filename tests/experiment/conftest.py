import pytest

pytest.register_assert_rewrite("resume_support")
