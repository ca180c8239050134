"""The `balearn` command. Exit status: 0 done, 1 some work failed, 2 bad input."""

import os
import sys
from argparse import ArgumentParser, ArgumentTypeError
from collections.abc import Sequence
from io import TextIOWrapper

import balearn
from balearn.base.errors import DamagedFileError, DivergedError, InputError
from balearn.base.plugins import load


def _positive(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise ArgumentTypeError(f"should be a whole number from 1 up, not {text!r}")
    return int(text)


def _cores(text: str) -> int | None:
    return None if text == "all" else _positive(text)


def _add_settings(command: ArgumentParser, example: str) -> None:
    command.add_argument(
        "--set",
        action="append",
        default=[],
        metavar="KEY=VALUE",
        help=f"change a setting, such as {example}; the value is YAML",
    )
    command.add_argument(
        "--encoding",
        action="append",
        dest="set",
        type="data.encoding={!r}".format,
        metavar="NAME",
        help="of the tables of labels, such as cp1252; default: detect it",
    )


def make_parser() -> ArgumentParser:
    parser = ArgumentParser(prog="balearn", description=balearn.__doc__)
    parser.add_argument("--version", action="version", version=f"balearn {balearn.__version__}")
    commands = parser.add_subparsers(dest="command", required=True)

    def add(name: str, summary: str, epilog: str | None = None) -> ArgumentParser:
        return commands.add_parser(name, help=summary, description=summary, epilog=epilog)

    run = add("run", "run a study, or what is missing of it", "Arguments after -- go to Snakemake.")
    run.add_argument(
        "study", metavar="STUDY", help="a YAML file, or demo, full, mnist-cpu, gal2017 or frugal"
    )
    _add_settings(run, "loop.budget=200")
    run.add_argument("--out", default="results", metavar="DIR", help="default: results")
    run.add_argument("--cores", type=_cores, metavar="N", help="default: all")
    run.add_argument("--profile", metavar="NAME_OR_DIR", help="`slurm`, or a Snakemake profile")
    for option, summary in {"--only": "run only", "--redo": "discard and compute again"}.items():
        run.add_argument(
            option,
            action="append",
            default=[],
            metavar="KEY=VALUE",
            help=f"{summary} the cells of this dataset, recipe, model, function or run",
        )
    run.add_argument("--dry-run", action="store_true", help="list the jobs and estimate their cost")

    status = add("status", "show what is done, running, failed and waiting")
    status.add_argument("folder", metavar="DIR")
    status.add_argument("--json", action="store_true", help="for scripts")

    report = add("report", "draw the report again, from whatever has finished")
    report.add_argument("folder", metavar="DIR")

    inspect = add("inspect", "say how a dataset or a folder of images is read, and train nothing")
    inspect.add_argument("path", metavar="PATH", help="a folder, a table of labels or an .npz")
    _add_settings(inspect, "data.image_size=32")

    suggest = add("suggest", "choose which of your images to label next")
    suggest.add_argument("-n", type=_positive, default=20, help="how many; default: 20")
    predict = add("predict", "label every image, from the labels so far")
    for command, out in [(suggest, "next.csv"), (predict, "predictions.csv")]:
        command.add_argument("images", metavar="IMAGES", help="a folder of images")
        command.add_argument(
            "--labels",
            action="append",
            required=command is predict,
            metavar="FILE",
            help="a table or export of paths and labels; may be repeated",
        )
        command.add_argument("--out", default=out, metavar="FILE", help=f"default: {out}")
        _add_settings(command, "trunk=small")
    return parser


def _reopen_closed_streams() -> None:
    """As after `>&-`. The next file to be opened would otherwise get what is printed."""
    for name in ("stdin", "stdout", "stderr"):
        if getattr(sys, name) is None:
            os.set_inheritable(lowest := os.open(os.devnull, os.O_RDWR), True)
            setattr(sys, name, os.fdopen(lowest, "r+"))


def main(arguments: Sequence[str] | None = None) -> int:
    _reopen_closed_streams()
    if isinstance(sys.stdout, TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # a name may not fit the locale
    words = list(sys.argv[1:] if arguments is None else arguments)
    split = words.index("--") if words[:1] == ["run"] and "--" in words else len(words)
    options = make_parser().parse_args(words[:split])
    options.snakemake = words[split + 1 :]
    try:
        return load(f"balearn.cli.{options.command}:{options.command}")(options)
    except InputError as error:
        print(f"error: {error}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        return 130
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), 1)  # or Python complains as it exits
        return 1
    except (OSError, DamagedFileError, DivergedError) as error:
        print(f"error: {error}", file=sys.stderr)
        bad_path = isinstance(error, PermissionError | NotADirectoryError | FileNotFoundError)
        return 2 if bad_path else 1
