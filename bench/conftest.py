import pytest

_figures = {}


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call(item):
    try:
        return (yield)
    finally:
        if "benchmark" in item.funcargs and item.funcargs["benchmark"].extra_info:
            _figures[item.name] = item.funcargs["benchmark"].extra_info


def pytest_terminal_summary(terminalreporter):
    terminalreporter.section("figures")
    for name, figures in _figures.items():
        terminalreporter.line(f"{name}: {', '.join(f'{key} = {value}' for key, value in figures.items())}")
