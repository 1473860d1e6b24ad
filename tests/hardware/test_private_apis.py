"""Each fails when a new version of the library moves what filmgate reaches into."""

import subprocess
import sys
from unittest import mock

import apache_beam as beam
import keras
from apache_beam.transforms import userstate
from kfp import dsl, local
from kfp.local import subprocess_task_handler
from kfp.local.status import Status

from filmgate.hardware.private_apis import skip_gradient_sum, stateless_dofns, step_launcher


def test_keras_sums_gradients_in_the_method_that_is_replaced():
    weight, summed = keras.Variable([1.0]), []
    optimizer = keras.optimizers.SGD(1.0)
    skip_gradient_sum(optimizer)
    [name] = [name for name, value in vars(optimizer).items() if value is list]
    assert callable(getattr(type(optimizer), name))
    setattr(optimizer, name, lambda pairs: summed.append(pairs) or pairs)
    optimizer.apply([keras.ops.convert_to_tensor([0.25])], [weight])
    assert (len(summed), weight.numpy().tolist()) == (1, [0.75])


def test_beam_looks_for_state_in_the_function_that_is_replaced():
    state = beam.DoFn.StateParam(userstate.ReadModifyWriteStateSpec("count", beam.coders.VarIntCoder()))

    class Counting(beam.DoFn):
        def process(self, element, count=state):
            yield element

    with stateless_dofns(userstate):
        assert not userstate.is_stateful_dofn(Counting())
    assert userstate.is_stateful_dofn(Counting())


@dsl.component(base_image="python", install_kfp_package=False)
def greet(name: str) -> None:
    print(name)


def test_kfp_starts_steps_with_the_launcher_that_it_is_given(tmp_path):
    launcher = mock.Mock(**{"return_value.run.return_value": Status.SUCCESS})
    with step_launcher(subprocess_task_handler, launcher):
        local.init(local.SubprocessRunner(use_venv=False), pipeline_root=str(tmp_path))
        greet(name="python3")
    assert subprocess_task_handler.SubprocessTaskHandler is not launcher
    assert '"name": "python3"' in " ".join(launcher.call_args.kwargs["full_command"])
    assert "env_vars" in launcher.call_args.kwargs


def test_a_quick_exit_still_runs_the_handlers_and_writes_what_is_buffered():
    program = """
import atexit
from filmgate.hardware.private_apis import exit_quickly
atexit.register(print, "handled", end="")
exit_quickly(3)
"""
    process = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert (process.returncode, process.stdout) == (3, "handled")
