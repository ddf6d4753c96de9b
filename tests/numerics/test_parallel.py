"""Thread limits, progress, background tasks and interrupts."""

import _thread
import signal
import threading
import time
from typing import ClassVar

import joblib
import numpy as np
import pytest
from simulate import make_blobs
from sklearn.cluster import KMeans
from threadpoolctl import threadpool_info

import mpssc
from mpssc._numerics import parallel
from mpssc._numerics.chunked import ChunkedMatrix
from mpssc._numerics.linalg import compute_eigenpairs
from mpssc._numerics.parallel import map_threads, submit_background_task, use_thread_pool


class ThreadRecordingKMeans(KMeans):
    thread_counts: ClassVar[set[int]] = set()

    def fit_predict(self, values):
        self.thread_counts.update(pool["num_threads"] for pool in threadpool_info())
        self.thread_counts.add(parallel.get_n_threads())
        return super().fit_predict(values)


@pytest.mark.parametrize(("n_jobs", "joblib_n_jobs"), [(1, None), (None, 1)])
def test_thread_limit_applies_to_jobs(n_jobs, joblib_n_jobs):
    ThreadRecordingKMeans.thread_counts.clear()
    with joblib.parallel_config(n_jobs=joblib_n_jobs):
        mpssc.tl.consensus(make_blobs(), 3, method=ThreadRecordingKMeans(), n_resamples=4, n_null=0, n_jobs=n_jobs)
    assert ThreadRecordingKMeans.thread_counts == {1}


def test_progress_bar_counts_finished_jobs_and_follows_verbosity(monkeypatch, capsys, set_scanpy_setting):
    monkeypatch.setattr(parallel, "_PROGRESS_DELAY_SECONDS", 0)
    finished = []
    counts_at_update = []

    def run_job():
        time.sleep(0.06)
        finished.append(1)

    with use_thread_pool(4):
        with monkeypatch.context() as patch:
            patch.setattr(
                parallel, "ProgressBar", lambda items, *_, **__: (counts_at_update.append(len(finished)) for _ in items)
            )
            parallel.map_jobs(run_job, [()] * 8, 4, "Jobs")
        assert all(n_finished >= n_updates for n_updates, n_finished in enumerate(counts_at_update, 1))
        for verbosity, is_shown in ((1, True), (0, False)):
            set_scanpy_setting("verbosity", verbosity)
            parallel.map_jobs(run_job, [()] * 8, 2, "Jobs")
            assert ("Jobs" in capsys.readouterr().err) == is_shown


@pytest.mark.parametrize("n_jobs", [1, 2])
def test_interrupt_in_compiled_code(n_jobs):
    matrix = np.cov(np.random.default_rng(0).normal(size=(300, 400)))
    compute_eigenpairs(matrix)
    previous_handler = signal.signal(signal.SIGINT, signal.default_int_handler)  # A background process ignores SIGINT.
    for _ in range(5):
        with pytest.raises(KeyboardInterrupt), use_thread_pool(n_jobs):  # noqa: PT012
            threading.Timer(0.03, _thread.interrupt_main).start()
            map_threads(compute_eigenpairs, [matrix] * 2000)
    assert signal.signal(signal.SIGINT, previous_handler) is signal.default_int_handler


@pytest.mark.parametrize("n_jobs", [1, 2, 3])
def test_background_task_respects_n_jobs(n_jobs):
    def get_thread_id(_):
        time.sleep(0.001)
        return threading.get_ident()

    def list_thread_ids():
        return map_threads(get_thread_id, range(30))

    with use_thread_pool(n_jobs):
        get_result = submit_background_task(list_thread_ids)
        thread_ids = list_thread_ids() + get_result()
    assert len(thread_ids) == 60
    assert len(set(thread_ids)) <= n_jobs


def test_background_task_stops_after_error():
    finished_items = []

    def process_item(item):
        time.sleep(0.001)
        finished_items.append(item)

    with pytest.raises(ZeroDivisionError), use_thread_pool(2):  # noqa: PT012
        submit_background_task(lambda: map_threads(process_item, range(20_000)))
        while not finished_items:
            time.sleep(0.001)
        raise ZeroDivisionError
    assert len(finished_items) < 20_000


def test_thread_count_follows_scanpy_setting(set_scanpy_setting):
    set_scanpy_setting("n_jobs", 7)
    with use_thread_pool():
        assert parallel.get_n_threads() == 7
    with use_thread_pool(3):
        assert parallel.get_n_threads() == 3


def test_block_sums_are_independent_of_threads(monkeypatch):
    monkeypatch.setattr("mpssc._numerics.chunked._ENTRIES_PER_BLOCK", 1)
    matrix = ChunkedMatrix(np.random.default_rng(0).lognormal(0, 5, (20_000, 3)))

    def add_block(_, block, totals):
        totals += block.sum(axis=0)

    sums = []
    for n_jobs in (1, 2, 5):
        with use_thread_pool(n_jobs):
            sums.append(matrix.accumulate_blocks((3,), add_block, "Sums").tobytes())
    assert len(set(sums)) == 1
