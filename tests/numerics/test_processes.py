"""What needs a process of its own: device meshes, several hosts, and the chance of a hang."""

import os
import socket
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

import pytest

SCRIPT = Path(__file__).with_name("in_process.py")


def run(*commands):
    """Start one process per command, side by side, and stop them whatever happens."""
    environment = os.environ | {"JAX_PLATFORMS": "cpu"}
    with ExitStack() as stack:
        processes = []
        for command in commands:
            process = subprocess.Popen([sys.executable, *map(str, command)], env=environment)
            stack.enter_context(process)
            stack.callback(process.kill)
            processes.append(process)
        assert [process.wait(timeout=200) for process in processes] == [0] * len(commands)


@pytest.mark.slow
def test_sharded_rows_stay_on_their_devices():
    run([SCRIPT, "mesh"])


@pytest.mark.slow
def test_two_hosts_each_hold_half_the_rows():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    run(*([SCRIPT, "host", port, rank] for rank in range(2)))


def test_large_batches_do_not_deadlock():
    run([SCRIPT, "batches"])


def test_the_import_is_light_and_changes_no_setting():
    code = (
        "import sys, jax; before = dict(jax.config.values); import jaxwishart;"
        "assert not {'numpyro', 'optax', 'matplotlib', 'scipy.stats'} & set(sys.modules);"
        "assert before.items() <= jax.config.values.items()"
    )
    run(["-c", code])
