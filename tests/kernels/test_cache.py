"""Pitfalls of start-up: stale, damaged, contended and missing caches."""

import shutil

from tests.probes import ROOT, output, run_python, start_python

COUNTED = """
    import numba.core.event, fastrl
    with numba.core.event.install_recorder("numba:run_pass") as passes:
        {}
    print(len(passes.buffer) > 0, result)
"""
STEP = COUNTED.format(
    "env = fastrl.make('MountainCar-v0').to_gymnasium(); env.reset(seed=0); result = env.step(2)[0][1]"
)


def test_a_second_process_compiles_nothing():
    code = COUNTED.format(
        "agent = fastrl.NMSarsa('SinglePole-v0'); agent.learn(500); agent.q_value([0] * 4, [0]); "
        "result = fastrl.evaluate(agent, 3).lengths.sum() + agent.act([0] * 4)"
    )
    first, second = run_python(code), run_python(code)
    assert second == "False " + first.partition(" ")[2]


def test_eight_processes_on_a_cold_cache_and_then_a_cut_off_one(tmp_path):
    processes = [start_python(STEP, FASTRL_CACHE_DIR=str(tmp_path)) for _ in range(8)]
    (speed,) = {output(process).split()[1] for process in processes}
    assert run_python(STEP, FASTRL_CACHE_DIR=str(tmp_path)) == f"False {speed}"
    for file in tmp_path.glob("*/*"):
        file.write_bytes(file.read_bytes()[:500])
    assert run_python(STEP, FASTRL_CACHE_DIR=str(tmp_path)) == f"True {speed}"
    assert run_python(STEP, FASTRL_CACHE_DIR=str(tmp_path)) == f"False {speed}"


def test_it_runs_with_nowhere_to_write(tmp_path):
    (tmp_path / "file").touch()
    nowhere = {"HOME": str(tmp_path / "file"), "XDG_CACHE_HOME": "", "FASTRL_CACHE_DIR": ""}
    assert run_python(STEP, **nowhere).startswith("True 0.00")


def test_an_edit_to_a_callee_in_another_file_takes_effect(tmp_path):
    shutil.copytree(ROOT / "fastrl", tmp_path / "fastrl", ignore=shutil.ignore_patterns("__pycache__"))
    options = {"path": tmp_path, "FASTRL_CACHE_DIR": str(tmp_path / "cache")}
    before = run_python(STEP, **options)
    physics = tmp_path / "fastrl/envs/physics.py"
    physics.write_text(physics.read_text().replace("return max(min(x, high), low)", "return high + 0.0 * x"))
    assert run_python(STEP, **options) == "True 0.07" != before
