import gc
from contextlib import suppress

import pytest

from gbdtlr_export.model.garbage import collector_paused


@pytest.fixture(autouse=True)
def collector_on():
    gc.enable()
    yield
    gc.enable()


def test_the_collector_resumes_after_an_error():
    with suppress(KeyError), collector_paused():
        assert not gc.isenabled()
        raise KeyError
    assert gc.isenabled()


def test_a_collector_that_was_off_stays_off():
    gc.disable()
    with collector_paused():
        pass
    assert not gc.isenabled()


def test_a_pause_that_starts_as_another_threads_ends_does_not_last(monkeypatch):
    def off_but_about_to_resume():
        gc.enable()
        return False

    with monkeypatch.context() as patch:
        patch.setattr(gc, "isenabled", off_but_about_to_resume)
        with collector_paused():
            pass
    assert gc.isenabled()
