"""Run every contender on one core, one after another, and print the ratios. `--write` puts them in the docs."""

import argparse
import importlib.metadata
import json
import os
import platform
import re
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

from bench.peers import work
from fastrl.agents import ALGORITHMS

ROOT = Path(__file__).parents[2]
ONE_THREAD = "--xla_cpu_multi_thread_eigen=false"
OLD_RUNTIME = "--xla_cpu_use_thunk_runtime=false"
OUR_BEST = {"CartPole-v1": ["lfa-npg"], "Acrobot-v1": ["lfa-npg"], "Pendulum-v1": ["lfa-npg", "newton-q"]}


class Row(NamedTuple):
    work: str
    ours: str
    theirs: str
    ratio: float
    target: float
    share: bool = False


def job(contender, name, *arguments, python=sys.executable, **environment):
    """The result of one job, done by a new process that is held to one core."""
    core = {max(os.sched_getaffinity(0))}
    done = subprocess.run(
        [python, "-m", "bench.peers.work", json.dumps([contender, name, arguments])],
        cwd=ROOT,
        env={**os.environ, "OMP_NUM_THREADS": "1", **environment},
        preexec_fn=lambda: os.sched_setaffinity(0, core),
        capture_output=True,
        text=True,
    )
    if done.returncode:
        sys.exit(f"{contender}.{name}{arguments} failed:\n{done.stderr}")
    return json.loads(done.stdout.splitlines()[-1])


def rate(value):
    return f"{value / 1e6:.3g}M steps/s" if value >= 1e6 else f"{value / 1e3:.3g}k steps/s"


def duration(value):
    return f"{value:.3g} s" if value >= 1 else f"{value * 1e3:.3g} ms" if value >= 1e-3 else f"{value * 1e6:.3g} µs"


def quicker(title, ours, peer, theirs, target):
    return Row(title, rate(ours), f"{peer}: {rate(theirs)}", ours / theirs, target)


def sooner(title, ours, peer, theirs, target):
    return Row(title, duration(ours), f"{peer}: {duration(theirs)}", theirs / ours, target)


def throughput(jaxes):
    for task in work.THRESHOLDS:
        one, many = (max(job("jax_peers", "ppo_rate", task, seeds, **jax) for jax in jaxes) for seeds in (1, 16))
        ours = job("ours", "ppo_rate", task)
        yield quicker(f"PPO, {task}", ours, "rejax", one, 2.5)
        yield quicker(f"PPO, {task}, against 16 seeds at once", ours, "rejax", many, 2)
        yield Row(f"PPO, {task}, share of the FMA peak", "", "", job("ours", "share_of_peak", task), 0.65, True)
        theirs = job("torch_peers", "trpo_rate", task)
        yield quicker(f"TRPO, {task}", job("ours", "trpo_rate", task), "sb3-contrib", theirs, 20)


def solving(jaxes):
    for task in work.THRESHOLDS:
        peers = {"Stable-Baselines3 PPO": job("torch_peers", "time_to_solve", task)}
        for name in ["PPO", "SAC"] if task == "Pendulum-v1" else ["PPO"]:
            peers[f"rejax {name}"] = min(job("jax_peers", "time_to_solve", task, name, **jax) for jax in jaxes)
        ours = {name: job("ours", "time_to_solve", task, name) for name in ["ppo", *OUR_BEST[task]]}
        peer = min(peers, key=peers.get)
        for column, title, target in (0, "Training to solve", 20), (1, "With its checks", 10):
            best, name = min((times[column], name) for name, times in ours.items())
            yield sooner(f"{title}, {task}, {name}", best, peer, peers[peer], target)
        yield sooner(f"Our PPO to solve, {task}", ours["ppo"][0], "rejax PPO", peers["rejax PPO"], 5)


def processes(jaxes):
    def whole(contender, cold=False, **options):
        times = []
        for seed in range(work.FIRST_SEED, work.FIRST_SEED + 3):
            with tempfile.TemporaryDirectory() as empty:
                cache = {"FASTRL_CACHE_DIR": empty} if cold else {}
                start = time.perf_counter()
                excused = job(contender, "solve_cart_pole", seed, **options, **cache) or 0.0
                times.append(time.perf_counter() - start - excused)
        return statistics.median(times)

    yield sooner("Whole process, CartPole-v1", whole("ours"), "Stable-Baselines3", whole("torch_peers"), 4)
    theirs = min(whole("jax_peers", **jax) for jax in jaxes)
    yield sooner("Whole process, first ever run", whole("ours", cold=True), "rejax", theirs, 1)


def acting(jaxes):
    theirs = job("torch_peers", "act_seconds")
    for name in ALGORITHMS:
        median, rare = job("ours", "act_seconds", name)
        row = sooner(f"`act`, {name}", median, "Stable-Baselines3", theirs, 20)
        yield row._replace(ours=f"{row.ours}; 99.9% within {duration(rare)}")


def stepping(jaxes):
    for task in work.THRESHOLDS:
        for count, target in (1, 2), (1024, 1):
            theirs = max(job("jax_peers", "step_rate", task, count, **jax) for jax in jaxes)
            yield quicker(
                f"Plant steps, {task} x {count:,}", job("ours", "step_rate", task, count), "gymnax", theirs, target
            )


def python_environment(jaxes):
    (ours, bare), theirs = job("ours", "lunar_lander_rates"), job("torch_peers", "ppo_rate", "LunarLander-v3")
    beside = f"bare loop: {rate(bare)}; Stable-Baselines3: {rate(theirs)}"
    yield Row("PPO, LunarLander-v3, share of the bare rate", rate(ours), beside, ours / bare, 0.8, True)


SECTIONS = {
    section.__name__: section for section in (throughput, solving, processes, acting, stepping, python_environment)
}


def line(row):
    ratio, target = (f"{value:.1%}" if row.share else f"{value:.3g}x" for value in (row.ratio, row.target))
    return f"| {row.work} | {row.ours} | {row.theirs} | **{ratio}** | {target}{', missed' * (row.ratio < row.target)} |"


def write(rows, old_jax):
    from matplotlib.figure import Figure

    cpu = Path("/proc/cpuinfo").read_text()
    model, vectors = re.search(r"model name\s*: (.*)", cpu), "AVX-512" if "avx512f" in cpu else "AVX2" * ("avx2" in cpu)
    packages = "numba", "rejax", "gymnax", "jax", "stable-baselines3", "sb3-contrib", "torch"
    versions = ", ".join(f"{name} {importlib.metadata.version(name)}" for name in packages)
    heading = (
        f"One core of {model[1] if model else platform.machine()} {vectors}, Python {platform.python_version()}, "
        f"{versions}.{' rejax and gymnax get the better of that jax and 0.6.2.' * bool(old_jax)}"
    )
    table = "\n".join(["| Work | fastrl | Peer | Ratio | Target |", "|---|---|---|---|---|", *map(line, rows)])
    page = ROOT / "docs/speed.md"
    before, _, after = re.split(r"<!-- /?peers -->", page.read_text("utf-8"))
    page.write_text(f"{before}<!-- peers -->\n{heading}\n\n{table}\n<!-- /peers -->{after}", "utf-8")

    shown = [row for row in reversed(rows) if not row.share]
    figure = Figure((9, 0.24 * len(shown) + 0.8), layout="constrained")
    ax = figure.subplots()
    labels = [f"{row.work.replace('`', '')}  (vs {row.theirs.partition(':')[0]})" for row in shown]
    colors = ["C0" if row.ratio >= row.target else "C1" for row in shown]
    ax.barh(labels, [row.ratio - 1 for row in shown], left=1, color=colors)
    for label, row in zip(labels, shown):
        ax.text(1.08 * max(row.ratio, row.target), label, f"{row.ratio:.3g}x", fontsize="small", va="center")
    ax.plot([row.target for row in shown], labels, "k|", label="target")
    ax.set(xscale="log", xlabel="times faster than the peer", ymargin=0.01, xmargin=0.08)
    ax.tick_params(labelsize="small")
    ax.spines[["top", "right"]].set_visible(False)
    ax.legend(frameon=False)
    figure.savefig(ROOT / "docs/images/speed.png", dpi=100)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=SECTIONS, default=list(SECTIONS))
    parser.add_argument(
        "--old-jax", metavar="PYTHON", help="a Python with jax 0.6.2, whose CPU runtime is often quicker"
    )
    parser.add_argument("--write", action="store_true")
    arguments = parser.parse_args()
    jaxes = [{"XLA_FLAGS": ONE_THREAD}]
    if arguments.old_jax:
        jaxes.append({"python": arguments.old_jax, "XLA_FLAGS": f"{ONE_THREAD} {OLD_RUNTIME}"})
    rows = []
    for name in arguments.only:
        for row in SECTIONS[name](jaxes):
            rows.append(row)
            print(line(row), flush=True)
    if arguments.write:
        write(rows, arguments.old_jax)


if __name__ == "__main__":
    main()
