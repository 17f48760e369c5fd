"""The command line's flags. This module imports nothing slow, so that --help is quick."""

import argparse
import contextlib
import tomllib
from typing import Any

from fastrl.sweep import catalog

EXAMPLES = """examples:
  python -m fastrl.sweep newton --out results
  python -m fastrl.sweep newton --show > study.toml
  python -m fastrl.sweep --algo ppo trpo --env CartPole-v1 my_plants.py:slider --seeds 100 --steps 50000 \\
      --set gamma=0.98,0.99 --env-set observation_noise=0,0.1 --out results
  python -m fastrl.sweep --replay results --cell 3 --save controller.npz"""

STUDY_KEYS = (
    *("algo", "env", "set", "env_set", "samples", "seeds", "first_seed", "fresh_seeds"),
    *("steps", "episodes", "until_solved", "successes", "eval_episodes", "metric", "measures"),
)


def parser() -> argparse.ArgumentParser:
    studies = "\n".join(f"  {name:<16}{title}" for name, title in catalog.titles().items())
    main = argparse.ArgumentParser(
        prog="python -m fastrl.sweep",
        usage="%(prog)s [STUDY] [options] --out DIR",
        description="Run a study: algorithms x tasks x settings x seeds. Runs that DIR holds are not run again.",
        epilog=f"built-in studies:\n{studies}\n\n{EXAMPLES}",
        formatter_class=argparse.RawDescriptionHelpFormatter,
        allow_abbrev=False,
    )
    main.add_argument("study", nargs="?", metavar="STUDY", help="a built-in study or a TOML file")
    main.add_argument("--out", metavar="DIR", help="the folder for the store, the tables and the report")
    many: dict[str, Any] = {"nargs": "+", "action": "extend"}
    count: dict[str, Any] = {"type": number, "metavar": "N"}

    add = main.add_argument_group("the study (these override a file's values)").add_argument
    add("--algo", metavar="NAME", help="algorithms", **many)
    add("--env", metavar="NAME", help="tasks: built-in names, Gymnasium ids, or file.py:name", **many)
    add(
        "--set",
        metavar="NAME=VALUES",
        type=assignment,
        help="hyperparameters: gamma=0.9,0.99 or ppo.n_epochs=4",
        **many,
    )
    add("--env-set", metavar="NAME=VALUES", type=assignment, help="the tasks' parameters and noise", **many)
    add("--samples", help="draws from each range, such as 'gamma={low=0.9,high=0.99}'", **count)
    add("--seeds", help="runs of each cell (default 10)", **count)
    add("--first-seed", help="(default 0)", **count)
    add("--fresh-seeds", help="seeds on which to score the best settings again (default: as many as --seeds)", **count)
    add("--steps", help="each run's budget of steps", **count)
    add("--episodes", help="each run's budget of episodes", **count)
    add("--until-solved", action=argparse.BooleanOptionalAction, help="stop a run once it has solved the task")
    add("--successes", help="episodes in a row that must last the limit (default 1)", **count)
    add("--eval-episodes", help="greedy test episodes after training (default 10)", **count)
    add("--metric", metavar="NAME", help="what to rank by, such as eval_return, steps or seconds")
    add("--measures", metavar="NAME", help="extra measures of each agent: action_seconds, q_given_away", **many)

    add = main.add_argument_group("how to run it").add_argument
    add("--jobs", help="runs at a time (default: one for each core)", **count)
    add("--backend", default="auto", metavar="KIND", help="threads or processes (default: whichever suits each task)")
    add("--scheduler", metavar="ADDRESS", help="run on the workers of this Dask scheduler")
    add("--retry-errors", action="store_true", help="run again the stored runs that raised")

    add = main.add_argument_group("instead of running it").add_mutually_exclusive_group().add_argument
    add("--dry-run", action="store_true", help="check the study and list its cells")
    add("--show", action="store_true", help="print the study's file")
    add("--report", metavar="DIR", help="write the report and the tables again from the store")
    add("--replay", metavar="DIR", help="train one stored run again, and save its agent")

    add = main.add_argument_group("with --report or --replay").add_argument
    add("--sweep", help="an earlier sweep of the folder, by number (default: the latest)", **count)
    add("--cell", help="the cell to replay (default: the winner)", **count)
    add("--seed", help="the seed to replay (default: the cell's best run)", **count)
    add("--save", metavar="FILE", help="where to save the agent")
    add("--inexact", action="store_true", help="replay even if the plant or the engine has changed")
    return main


def study_values(arguments: argparse.Namespace) -> dict[str, Any]:
    """The flags as the keys of a study."""
    values = {key: getattr(arguments, key) for key in STUDY_KEYS if getattr(arguments, key) is not None}
    for key in values.keys() & {"set", "env_set"}:
        names = [name for name, _ in values[key]]
        for name in {name for name in names if names.count(name) > 1}:
            raise ValueError(f"{name} is set twice; to sweep it, write {name}=a,b")
        values[key] = dict(values[key])
    return values


def number(text: str) -> int | float:
    try:
        return int(text)
    except ValueError:
        return float(text)


def assignment(text: str) -> tuple[str, Any]:
    """NAME=VALUES as a name and a study's value for it."""
    name, _, listing = (part.strip() for part in text.partition("="))
    if not name or not listing:
        raise argparse.ArgumentTypeError(f"write NAME=VALUE or NAME=VALUE,VALUE, not {text!r}")
    try:
        values = _toml(f"[{listing}]")
    except tomllib.TOMLDecodeError as error:
        if set(listing) & set("[]{}\"'"):
            raise argparse.ArgumentTypeError(f"{listing!r} is not a list of TOML values: {error}") from None
        values = [_word(word.strip()) for word in listing.split(",")]
    return name, values[0] if len(values) == 1 and isinstance(values[0], dict) else {"values": values}


def _toml(text: str) -> Any:
    return tomllib.loads(f"value = {text}")["value"]


def _word(word: str) -> Any:
    """A value whose quotes the shell took, or that is spelt as in Python: newton, True, .5."""
    with contextlib.suppress(ValueError):
        return number(word)
    return {"true": True, "false": False}.get(word.lower(), word)
