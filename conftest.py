"""Settings that a bare `pytest --nbval notebooks` needs."""

import pytest
from nbval.plugin import IPyNbCell

WIDGET = "application/vnd.jupyter.widget-view+json"


def pytest_configure(config):
    config.option.nbval_sanitize_with = str(config.rootpath / "tests" / "nbval.cfg")


def pytest_collectstart(collector):
    if hasattr(collector, "skip_compare"):
        collector.skip_compare += (
            "stderr",
            WIDGET,
        )  # progress bars, and ids that die with a kernel


@pytest.hookimpl(trylast=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if isinstance(item, IPyNbCell):
            item.output_timeout = 120  # nbval's five seconds are too few on a busy machine
