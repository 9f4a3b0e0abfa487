"""The command line's grammar."""

import argparse
import re
from collections.abc import Sequence
from typing import NoReturn

from .. import __version__
from ..errors import UsageError, unknown_name
from ..sweeps.spec.catalog import SCALES

_EXIT_STATUS = """exit status:
  0 finished, also with diverged runs or failed claims
  1 a failure after work began; the same command resumes
  2 a mistake in the command; nothing was written
  129, 130, 143 interrupted, and saved"""

_SETTINGS = """settings:
  --config.KEY=VALUE    set a key; on a swept key, pin it and drop the axis
  --sweep.KEY=V1,V2     add or replace an axis
  --where.KEY=V1,A..B   run only the points with these values, or in this range

`mechinterp list STUDY` shows a study's keys. The same command again resumes.
More seeds, axis values or steps extend the folder."""

_LAUNCHERS = """on Slurm:
  --slurm.partition=NAME
  --slurm.minutes=N     each job's time limit, before which it saves and requeues; default: 60
  --slurm.gpus=N        for each job; default: 0
  --slurm.cpus=N        for each job; default: the cluster's
  --slurm.mem=SIZE      the host's memory for each job, such as 32G; default: the cluster's
  --slurm.jobs=N        the number of shards; default: 8
  --slurm.parallel=N    the most jobs of an array at once; default: 256
  --slurm.KEY=VALUE     any other option of sbatch, such as account, qos or gres
  --slurm.closing_partition=NAME    for the job that draws the figures, which needs no GPU
  --slurm.closing_KEY=VALUE         any other option for that job, such as qos, mem or minutes

on each host of a TPU VM or pod:
  --tpu.name=NAME --tpu.zone=ZONE [--tpu.project=ID]
  --tpu.hosts=N         default: ask gcloud
  --tpu.python=PATH     the Python there that has mechinterp; default: python3
  --tpu.connect=HOW     external, internal (by that IP address) or iap; default: external

"""

OF_THE_SWEEP = ("config", "sweep", "where")
_DOTTED = {"run": OF_THE_SWEEP, "launch": (*OF_THE_SWEEP, "slurm", "tpu")}


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise UsageError(f"{message[0].upper()}{message[1:]}. See `{self.prog} --help`.")


def parse(arguments: Sequence[str]) -> argparse.Namespace:
    parser, commands = parsers()
    if not arguments:
        arguments = ["--help"]
    settings: dict[str, dict[str, str]] = {kind: {} for kind in _DOTTED.get(arguments[0], ())}
    if settings:
        arguments = _without_settings(arguments, settings)
    parsed, unknown = parser.parse_known_args(arguments)
    if unknown:
        flags = re.findall(r"\[(--[\w-]+)", commands[parsed.command].format_usage())
        word = unknown[0].partition("=")[0]
        if settings and "." in word and word.startswith("--"):
            raise UsageError(f"Unknown flag {word!r}. Use --config.KEY=VALUE or --sweep.KEY=V1,V2.")
        if settings and word == "--steps":
            raise UsageError("Unknown flag '--steps'. Did you mean '--config.train.steps'?")
        raise unknown_name("argument", word, flags)
    vars(parsed).update(settings)
    return parsed


def _without_settings(arguments: Sequence[str], settings: dict[str, dict[str, str]]) -> list[str]:
    """Move each --config.KEY and its like into `settings`, and return the other arguments."""
    rest, words = [], iter(arguments)
    for word in words:
        match = re.fullmatch(rf"--({'|'.join(settings)})\.([^=]*)(=.*)?", word, re.DOTALL)
        if not match:
            rest.append(word)
            continue
        kind, key, attached = match.groups()
        value = attached[1:] if attached else next(words, "--")
        if not attached and value.startswith("--"):
            raise UsageError(f"{word} needs a value: {word}=VALUE.")
        if settings[kind].setdefault(key, value) != value:
            raise UsageError(f"--{kind}.{key} is given twice, with different values.")
    return rest


def parsers() -> tuple[argparse.ArgumentParser, dict[str, argparse.ArgumentParser]]:
    parser = _Parser(
        prog="mechinterp",
        description="Train populations of small networks, and find out what they learned.",
        epilog=_EXIT_STATUS,
        formatter_class=argparse.RawDescriptionHelpFormatter,
        allow_abbrev=False,
    )
    parser.add_argument("--version", action="version", version=f"mechinterp {__version__}")
    subparsers = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    commands: dict[str, argparse.ArgumentParser] = {}

    def command(name: str, summary: str, epilog: str | None = None) -> argparse.ArgumentParser:
        commands[name] = subparsers.add_parser(
            name,
            help=summary,
            description=f"{summary[0].upper()}{summary[1:]}.",
            epilog=epilog,
            formatter_class=argparse.RawDescriptionHelpFormatter,
            allow_abbrev=False,
        )
        return commands[name]

    study_help = "paper/study, or the path of your own config file"
    flag = command("list", "list the built-in studies, or show one study's keys").add_argument
    flag("study", metavar="STUDY", nargs="?", help=study_help)
    flag("--scale", choices=SCALES, default="quick", help="whose keys; default: quick")

    run = command("run", "train, measure, and draw the figures and claims", _SETTINGS)
    launch = command("launch", "start a study on Slurm or on a TPU", _LAUNCHERS + _SETTINGS)
    for each in (run, launch):
        flag = each.add_argument
        flag("study", metavar="STUDY", help=study_help)
        flag("--scale", choices=SCALES, default="quick", help="default: quick, about 2 minutes")
        flag("--out", metavar="DIR", help="the sweep folder, gs:// or s3:// too; default: in runs/")
        flag("--seeds", metavar="N|A:B", help="seeds 0 to N-1, or A to B-1")
        flag("--points", metavar="FILE.csv", help="a column a key, a row a point")
        flag("--dry-run", action="store_true", help="show the plan and write nothing")
        flag("--memory-gb", type=float, metavar="GB", help="the memory limit of each device")
        flag("--runs-per-batch", type=int, metavar="N", help="the most runs in one vmapped group")
        flag("--tensorboard", metavar="DIR", help="write the curves there as they come")
        flag("--allow-changed-source", action="store_true", help="resume though training changed")
    run.add_argument("--shard", metavar="I/N", help="do only part I of N, counting from 0")
    run.add_argument("--require-gpu", action="store_true", help="stop if JAX can use no GPU")

    status = command("status", "show a folder's progress and failures")
    analyze = command("analyze", "compute measures that are new or out of date")
    plot = command("plot", "redraw the figures and claims from the tables")
    export = command("export", "copy the results without the checkpoints")
    for each in (status, analyze, plot, export):
        each.add_argument("folder", metavar="DIR", help="a sweep folder, or its address")
    for each in (analyze, plot):
        each.add_argument("--study", metavar="PATH", help="the config file, for your own study")
    analyze.add_argument(
        "--measure", action="append", default=[], metavar="FILE.py:NAME", help="one of your own"
    )
    plot.add_argument("--figure", metavar="NAME", help="draw only this one")
    plot.add_argument("--width", type=float, metavar="INCHES", help="of each figure; default: 8")
    export.add_argument("destination", metavar="DEST", help="a new folder, or an earlier export")

    report = command("report", "write one self-contained HTML page about one or several folders")
    flag = report.add_argument
    flag("folders", metavar="DIR", nargs="+", help="sweep folders, or exports")
    flag("--out", metavar="FILE", help="default: DIR/report.html, or comparison.html for several")

    flag = command("merge", "join the folders of shards that ran on separate disks").add_argument
    flag("destination", metavar="DEST", help="a new folder, or one of the same sweep")
    flag("folders", metavar="DIR", nargs="+", help="sweep folders; they are only read")

    inspect = command(
        "inspect", "say which algorithm a network learned, and draw its circles or irreps"
    )
    flag = inspect.add_argument
    flag("checkpoint", metavar="CHECKPOINT", help="a file or folder of weights; a sweep folder")
    flag("--model-config", metavar="FILE", help="JSON: what weights cannot reveal")
    flag("--json", action="store_true", help="print one object; draw only with --out")
    flag("--out", metavar="FILE", help="the figure; default: NAME_circles.png or NAME_irreps.png")
    flag("--run", metavar="RUN_ID", help="which run of the folder")
    flag("--step", type=int, metavar="N", help="which snapshot; default: the last")
    flag("--study", metavar="PATH", help="the config file, for your own study")

    flag = command("new", "write a small working experiment to start from").add_argument
    flag("folder", metavar="FOLDER", help="a new or empty folder")
    return parser, commands
