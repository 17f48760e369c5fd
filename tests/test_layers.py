"""Imports point downwards only, and the heavy libraries load only when they are needed."""

import ast

from tests.probes import ROOT, run_python

LEVELS = {"version": 0, "errors": 0, "checks": 0, "files": 0, "kernels": 1, "envs": 2, "agents": 3, "sweep": 5}
TOP = 4


def test_imports_point_downwards():
    checked = 0
    for path in (ROOT / "fastrl").rglob("*.py"):
        own = LEVELS.get(path.relative_to(ROOT / "fastrl").parts[0].removesuffix(".py"), TOP)
        for node in ast.walk(ast.parse(path.read_text("utf-8"))):
            if isinstance(node, ast.Import | ast.ImportFrom):
                prefix = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
                for package, _, rest in ((prefix + alias.name).partition(".") for alias in node.names):
                    if package == "fastrl":
                        checked += 1
                        assert LEVELS.get(rest.partition(".")[0], TOP) <= own, f"{path} imports fastrl.{rest}"
    assert checked > 100


def test_training_imports_no_plotting_or_statistics():
    code = """
        import sys, fastrl
        print("numba" in sys.modules)
        fastrl.CACLA("SinglePole-v0").learn(100)
        print([name for name in ("matplotlib", "rich", "jinja2", "dask", "scipy.stats") if name in sys.modules])
    """
    assert run_python(code).split() == ["False", "[]"]
