"""When lost workers are started again."""

from unittest import mock

import pytest

from filmgate import storage
from filmgate.base.errors import Failure, InputError
from filmgate.components.train.launch.relaunch import WorkerLost, until_trained


@pytest.mark.parametrize(
    ("error", "attempts"), [(WorkerLost("killed"), 3), (Failure("the disk is full"), 1), (InputError("NaN"), 1)]
)
def test_only_a_loss_is_tried_again_and_not_for_ever(tmp_path, error, attempts):
    attempt = mock.Mock(side_effect=error)
    with pytest.raises(Failure, match=str(error)) as caught:
        until_trained(attempt, str(tmp_path / "job.json"), retries=2)
    assert (attempt.call_count, caught.value.status) == (attempts, error.status)


def test_a_new_checkpoint_renews_the_retries_but_a_copied_one_does_not(root):
    written = ["checkpoints/a/step-1", "checkpoints/b/step-2", "segments/checkpoints/c/step-1"]
    written += ["segments/checkpoints/d/step-1", "never"]

    def attempt():
        storage.write_bytes(f"{root}/{written.pop(0)}.npz", b"")
        raise WorkerLost("preempted")

    with pytest.raises(Failure, match="Run again to resume"):
        until_trained(attempt, f"{root}/job.json", retries=1)
    assert written == ["never"]


def test_a_worker_that_is_lost_after_the_result_is_stored_costs_nothing(tmp_path):
    (tmp_path / "manifest.json").write_text("{}")
    until_trained(attempt := mock.Mock(side_effect=WorkerLost("killed")), str(tmp_path / "job.json"), retries=2)
    assert attempt.call_count == 1
