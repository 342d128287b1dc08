import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import distributed
import joblib
import pytest
import torch
from helpers import blobs, flat

import ldsb_lib as ldsb
from ldsb_lib import sweeps, training
from ldsb_lib._support import cache, workers

RUNS = ldsb.Run(width=8, steps=40, batch_size=8).vary(momentum=[0, 0.9], seed=[0, 1, 2])


def assert_as_serial(heads, runs=RUNS):
    for head, run in zip(heads, runs, strict=True):
        (alone,) = training.train_stack(blobs(), [run], "cpu")
        assert head.run == run
        torch.testing.assert_close(flat(head), flat(alone), rtol=0, atol=1e-9)
        torch.testing.assert_close(head.history.effective_rank, alone.history.effective_rank)


@pytest.fixture
def trained(monkeypatch):
    """The runs that reach the trainer."""
    seen, real = [], training.train_stack
    monkeypatch.setattr(training, "train_stack", lambda *a: seen.extend(a[1]) or real(*a))
    return seen


def stored_heads():
    return sorted((cache.folder() / "heads").glob("*.safetensors"))


def test_only_new_or_damaged_heads_are_trained(trained):
    ldsb.sweep(blobs(), RUNS[:4])
    damaged = stored_heads()[0]
    damaged.write_bytes(damaged.read_bytes()[:-9])
    trained.clear()
    heads = ldsb.sweep(blobs(), RUNS)
    assert len(trained) == 3
    assert set(RUNS[4:]) < set(trained)
    assert_as_serial(heads)


def test_other_data_or_another_trainer_does_not_find_the_heads(trained, monkeypatch):
    ldsb.sweep(blobs(), RUNS[:1])
    ldsb.sweep(blobs(seed=1), RUNS[:1])
    ldsb.sweep(ldsb.Dataset(blobs().features, blobs().labels.roll(1)), RUNS[:1])
    monkeypatch.setattr(sweeps, "_CODE", "other code")
    ldsb.sweep(blobs(), RUNS[:1])
    assert len(trained) == 4


def test_a_killed_sweep_resumes_with_only_the_unfinished_runs(trained):
    runs = "ldsb.Run(width=8, batch_size=8).vary(steps=range(300, 312))"
    script = f"import ldsb_lib as ldsb, helpers; ldsb.sweep(helpers.blobs(), {runs})"
    with subprocess.Popen([sys.executable, "-c", script], cwd=Path(__file__).parent) as process:
        while len(stored_heads()) < 3 and process.poll() is None:
            time.sleep(0.005)
        process.kill()
    finished = len(stored_heads())
    assert 3 <= finished < 12
    heads = ldsb.sweep(blobs(), eval(runs))
    assert len(trained) == 12 - finished
    assert_as_serial(heads, eval(runs))


def test_an_unwritable_cache_is_reported_before_any_training(trained, tmp_path, monkeypatch):
    (tmp_path / "file").touch()
    monkeypatch.setenv("LDSB_CACHE", str(tmp_path / "file" / "cache"))
    with pytest.raises(OSError, match="set LDSB_CACHE"):
        ldsb.sweep(blobs(), RUNS)
    assert not trained


def test_local_processes(monkeypatch):
    monkeypatch.setenv("LDSB_JOBS", "2")
    assert_as_serial(ldsb.sweep(blobs(), RUNS))
    with workers.pool(lambda _: os.getpid(), None) as pool:
        assert os.getpid() not in pool.run([(), ()])
    monkeypatch.setenv("LDSB_JOBS", "many")
    with pytest.raises(ValueError, match="LDSB_JOBS must be"):
        ldsb.train_heads([[0], [1]], [0, 1])


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    """Two worker processes, told to use four threads each, whose cache folder is not ours."""
    theirs = tmp_path_factory.mktemp("workers")
    settings = {"LDSB_CACHE": str(theirs), "OMP_NUM_THREADS": "4", "MKL_NUM_THREADS": "4"}
    with distributed.LocalCluster(
        n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None, env=settings
    ) as local:
        yield local
    assert not any(theirs.iterdir())


def test_a_cluster_gives_what_a_serial_sweep_gives(cluster, monkeypatch):
    monkeypatch.setenv("LDSB_DASK", cluster.scheduler_address)
    before = cluster.scheduler.n_tasks
    assert_as_serial(ldsb.sweep(blobs(), RUNS))
    assert cluster.scheduler.n_tasks > before
    assert len(stored_heads()) == len(RUNS)
    with pytest.raises(ValueError, match="diverged"):
        ldsb.sweep(blobs(), [ldsb.Run(rate=1e9, steps=50)])


def test_each_worker_gets_the_data_once_and_uses_one_thread(cluster, tmp_path):
    class Counted:
        def __getstate__(self):
            return str(tmp_path / "arrivals")

        def __setstate__(self, log):
            with Path(log).open("a") as file:
                file.write(f"{os.getpid()}\n")

    def job(_):
        time.sleep(0.05)
        return os.getpid(), torch.get_num_threads()

    with (
        distributed.Client(cluster),
        joblib.parallel_config("dask"),
        workers.pool(job, Counted()) as pool,
    ):
        pids, threads = zip(*pool.run([()] * 12), strict=True)
    arrivals = (tmp_path / "arrivals").read_text().split()
    assert [arrivals.count(str(pid)) for pid in set(pids)] == [1, 1]
    assert set(threads) == {1}


def test_a_worker_killed_halfway_loses_nothing(cluster, tmp_path, monkeypatch):
    def job(data, run):
        if run == RUNS[3] and not (tmp_path / "killed").exists():
            (tmp_path / "killed").touch()
            os.kill(os.getpid(), signal.SIGKILL)
        return training.train_stack(data, [run], "cpu")[0]

    monkeypatch.setenv("LDSB_DASK", cluster.scheduler_address)
    with workers.pool(job, blobs()) as pool:
        heads = list(pool.run([(run,) for run in RUNS]))
    assert (tmp_path / "killed").exists()
    assert_as_serial(sorted(heads, key=lambda head: RUNS.index(head.run)))


def test_an_error_cancels_the_jobs_that_wait_on_the_users_own_client(cluster, tmp_path):
    def job(_, number):
        (tmp_path / f"started-{number}").touch()
        time.sleep(0.1)
        raise ValueError("a bad job")

    with distributed.Client(cluster) as client, joblib.parallel_config("dask"):
        # The traceback is kept, as in a notebook, or Dask would drop the forgotten jobs itself.
        with pytest.raises(ValueError, match="a bad job") as _kept, workers.pool(job, None) as pool:
            list(pool.run([(number,) for number in range(500)]))
        while any(client.processing().values()):
            time.sleep(0.05)
    assert len(list(tmp_path.glob("started-*"))) < 500
