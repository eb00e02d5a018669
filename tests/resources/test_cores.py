"""Trials on this machine's cores."""

import multiprocessing
import operator
import os
import signal
import subprocess
import sys

import pytest

from agency_assets.core.errors import AgencyError
from resources.runtime import cluster

_SLEEPERS = """
from resources.runtime import cluster
cluster._cores = lambda: 2
work = dict.fromkeys("ab", r"import os, time; os.write(1, b'%d\\n' % os.getpid()); time.sleep(99)")
import operator
list(cluster.map_trials(operator.call, exec, work, 10**6))
"""


@pytest.fixture(autouse=True)
def two_cores(monkeypatch):
    monkeypatch.setattr(cluster, "_cores", lambda: 2)


def on_cores(**expressions):
    return dict(cluster.map_trials(operator.call, eval, expressions, cluster.SESSIONS_WORTH_A_WORKER))


def test_long_trials_run_in_a_process_for_each_core_and_short_ones_here():
    pid = "__import__('os').getpid()"
    assert len(set(on_cores(a=pid, b=pid, c=pid).values()) - {os.getpid()}) == 2
    assert dict(cluster.map_trials(operator.call, eval, {"a": pid, "b": pid}, 10)) == dict.fromkeys("ab", os.getpid())


def test_a_worker_that_dies_is_named_and_the_others_end():
    before = multiprocessing.active_children()
    with pytest.raises(AgencyError, match="run this again"):
        on_cores(slow="__import__('time').sleep(99)", dies="__import__('os')._exit(9)")
    assert set(multiprocessing.active_children()) <= set(before)


@pytest.mark.parametrize("sent", [signal.SIGINT, signal.SIGKILL])
def test_no_worker_outlives_its_command(sent):
    with subprocess.Popen(
        [sys.executable, "-c", _SLEEPERS], stdout=subprocess.PIPE, stderr=subprocess.DEVNULL
    ) as parent:
        workers = [int(parent.stdout.readline()) for _ in range(2)]
        parent.send_signal(sent)
        parent.communicate(timeout=30)  # Its output stays open for as long as any worker lives.
    assert len(set(workers)) == 2
