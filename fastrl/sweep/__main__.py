"""python -m fastrl.sweep. Exit status: 0, or 1 if a run raised or the sweep failed, 2 for bad input, 130 for Ctrl-C."""

import argparse
import gc
import os
import signal
import socket
import sys
import threading
import time
from pathlib import Path

from fastrl.sweep import catalog, flags
from fastrl.sweep.errors import SweepError

THREAD_VARIABLES = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "VECLIB_MAXIMUM_THREADS")
INTERRUPTED = 130
STOPPED = "\nStopped. The finished runs are stored, and the same command goes on from them."
GRACE_SECONDS = 0.6
SHOW_CURSOR = "\x1b[?25h"


def main(words: list[str]) -> int:
    parser = flags.parser()
    if not words:
        parser.print_help()
        return 0
    arguments = parser.parse_intermixed_args(words)
    try:
        _refuse_unused(arguments)
        if arguments.replay:
            return _replay(arguments)
        return _report(arguments) if arguments.report else _show(arguments) if arguments.show else _run(arguments)
    except KeyboardInterrupt:
        print(STOPPED, file=sys.stderr)
        return INTERRUPTED
    except (ValueError, TypeError, SweepError, OSError, ArithmeticError) as error:
        print(f"error: {error}", file=sys.stderr)
        return 2 if isinstance(error, ValueError | TypeError) else 1


def _refuse_unused(arguments: argparse.Namespace) -> None:
    """A flag that would be ignored is a slip, such as --seed for --seeds."""
    if arguments.replay or arguments.report:
        mode = "--replay" if arguments.replay else "--report"
        unused = {"study", "out", *flags.STUDY_KEYS} - ({"env"} if arguments.replay else set())
        unused |= {"cell", "seed", "save"} if arguments.report else set()
        complaint = f"does not go with {mode}"
    elif arguments.show:
        unused, complaint = set(flags.STUDY_KEYS), "does not go with --show, which prints the file as it is"
    else:
        unused, complaint = {"sweep", "cell", "seed", "save"}, "goes with --replay; a sweep takes --seeds and --out"
    for name in sorted(unused):
        if getattr(arguments, name) is not None:
            raise ValueError(f"{'a study' if name == 'study' else '--' + name.replace('_', '-')} {complaint}")


def _show(arguments: argparse.Namespace) -> int:
    if not arguments.study:
        raise ValueError(f"--show needs a study: {', '.join(catalog.STUDIES)}")
    sys.stdout.buffer.write(catalog.locate(arguments.study).read_bytes())
    return 0


def _run(arguments: argparse.Namespace) -> int:
    if not arguments.out and not arguments.dry_run:
        raise ValueError("say which folder is to hold the results: --out DIR")
    from fastrl.sweep import driver, grid, study, terminal

    values = flags.study_values(arguments)
    if arguments.dry_run:
        terminal.print_plan(grid.expand(study.read_study(arguments.study, values))[0])
        return 0
    options = {name: getattr(arguments, name) for name in ("out", "jobs", "backend", "scheduler", "retry_errors")}
    gc.freeze()  # what the imports made is there to stay, and each collection over it would stop every thread
    results = driver.run(arguments.study, **options, **values)
    terminal.print_results(results)
    return int(results.errors > 0)


def _report(arguments: argparse.Namespace) -> int:
    from fastrl.sweep import results, terminal

    loaded = results.load(arguments.report, arguments.sweep)
    loaded.write_files()
    terminal.print_results(loaded)
    return 0


def _replay(arguments: argparse.Namespace) -> int:
    if not arguments.save:
        raise ValueError("say where to save the agent: --save FILE")
    if not Path(arguments.save).parent.is_dir():
        raise ValueError(f"there is no folder {Path(arguments.save).parent} to save in")
    from fastrl.sweep import results

    loaded = results.load(arguments.replay, arguments.sweep)
    if arguments.seed is None or arguments.cell is None:
        run = loaded.best(arguments.cell)
    run = run if arguments.seed is None else {"cell": arguments.cell or run["cell"], "seed": arguments.seed}
    agent = loaded.replay(run, env=arguments.env and arguments.env[-1], exact=not arguments.inexact)
    agent.save(arguments.save)
    print(f"Saved cell {run['cell']}, seed {run['seed']} to {arguments.save}: {agent}")
    return 0


def _bound_ctrl_c() -> None:
    """End the process soon after Ctrl-C, even if it is inside the compiler, which can delay or swallow it.

    Python writes the signal to a socket at once, whatever the main thread is doing. The store survives any exit.
    """
    ends = socket.socketpair()

    def watch() -> None:
        while ends[0].recv(1)[0] != signal.SIGINT:
            pass
        time.sleep(GRACE_SECONDS)
        os.write(2, f"{STOPPED}{SHOW_CURSOR * os.isatty(2)}\n".encode())
        os._exit(INTERRUPTED)

    ends[1].setblocking(False)
    signal.set_wakeup_fd(ends[1].fileno())
    threading.Thread(target=watch, daemon=True).start()


if __name__ == "__main__":
    _bound_ctrl_c()
    os.environ.update(dict.fromkeys(THREAD_VARIABLES, "1"))  # before NumPy loads, so that it starts no pool
    status = main(sys.argv[1:])
    if status == INTERRUPTED:  # a thread may be deep in the compiler, where it can be neither stopped nor waited for
        os._exit(status)
    gc.freeze()  # or exiting would collect all that Numba and matplotlib made
    sys.exit(status)
