import pytest
from adapters.rehearsals import EXAMPLES, REHEARSAL_SECONDS, assert_rehearsal_pays_once_in_each_run


@pytest.mark.timeout(REHEARSAL_SECONDS + 60)
@pytest.mark.parametrize("example", EXAMPLES)
def test_an_example_survives_a_kill_at_every_point(tmp_path, example):
    assert_rehearsal_pays_once_in_each_run(tmp_path, example)
