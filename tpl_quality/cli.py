"""The `tpl-quality` command. Each handler imports its own workflow, so that the command starts quickly."""

import argparse
import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from cwcn.core.command_line import (
    Commands,
    add_export_options,
    add_output,
    add_overrides,
    add_prediction_options,
    add_training_options,
    finish_predicting,
    named,
    training_arguments,
    whole_number,
)
from cwcn.core.errors import require
from cwcn.station.options import add_comparison_option, add_station_options, station_arguments

Options = argparse.Namespace


def _tell(run: Any) -> None:
    from cwcn.core.reporting.report import text_table

    from .evaluation.assessment import recall_table, summarise

    metrics = run.metrics
    print(*metrics["remarks"], *(summarise(metrics) if "accuracy" in metrics else []), sep="\n")
    if "recall_change" in metrics:
        print(text_table(*recall_table(metrics["recall_change"])))
    print(f"The run and its report are in {run.folder}. It holds a sample of your images; an export holds none.")


def _train(options: Options) -> None:
    from .workflows.train import train

    _tell(train(options.data, val=options.val, also=options.also, **training_arguments(options)))


def _add_class(options: Options) -> None:
    from .workflows.add_class import add_class

    _tell(add_class(options.run, options.data, val=options.val, also=options.also, **training_arguments(options)))


def _adapt(options: Options) -> None:
    from cwcn.core.reporting.report import text_table

    from .workflows.adapt import METHODS, adapt

    require(options.val or not options.baselines, "--baselines needs --val DIR, to compare on")
    arguments = named(options, "source", "unlabelled", "val") | training_arguments(options)
    run = adapt(options.run, options.data, method=options.method, **arguments)
    _tell(run)
    if options.baselines:
        rows = []
        for method, title in METHODS.items():
            place: dict[str, Any] = {"out": Path(options.out, "baselines", method)}
            other = (
                run
                if method == run.metrics["method"]
                else adapt(options.run, options.data, method=method, **arguments | place)
            )
            rows.append([title, other.metrics["balanced_accuracy"], other.metrics["accuracy"]])
        print(text_table(["Method", "Balanced accuracy", "Accuracy"], rows))


def _mark_good(options: Options) -> None:
    from .workflows.mark_good import mark_good

    _tell(mark_good(options.run, options.classes, **named(options, "out", "overwrite")))


def _evaluate(options: Options) -> None:
    from cwcn.station.comparison import COMPARISON, describe_comparison

    from .evaluation.assessment import summarise
    from .workflows.evaluate import evaluate

    metrics = evaluate(
        options.model, options.data, **named(options, "out", "allow_training_images", "against", "overwrite")
    )
    print(
        *(describe_comparison if COMPARISON in metrics else summarise)(metrics),
        f"Report: {options.out}/report.html",
        sep="\n",
    )


def _predict(options: Options) -> int:
    from .workflows.predict import predict

    counts = predict(options.model, options.paths, **named(options, "out", "heatmaps", "watch", "overwrite"))
    return finish_predicting(counts, f"{options.out}/predictions.csv")


def _serve(options: Options) -> None:
    from .workflows.serve import serve

    serve(options.model, **station_arguments(options))


def _novelty(options: Options) -> None:
    from .workflows.novelty import check_batches, describe

    results = check_batches(
        options.run, options.batches, **named(options, "method", "false_alarm_rate", "out", "overwrite")
    )
    print(json.dumps(results, indent=1) if options.json else "\n".join(map(describe, results)))


def _export(options: Options) -> None:
    from .workflows.export import export

    print(f"Wrote {export(options.run, **named(options, 'out', 'exact', 'overwrite'))}. Its outputs match the run's.")


def _benchmark(options: Options) -> None:
    from .workflows.benchmark import benchmark

    names = ("out", "target", "parts", "held_out", "seeds", "shots", "adapt_shots", "recipe", "overrides")
    print(benchmark(options.data, **named(options, *names)), f"The figures: {options.out}/report.html", sep="\n\n")


def _demo(options: Options) -> None:
    from .workflows.demo import demo

    demo(options.out, options.overrides)


def build_commands() -> Commands:
    commands = Commands("tpl-quality", "Grade parts, notice new defects, learn a class, move to a new geometry.")
    val_help = "class folders to score at the end"
    also_help = "more class folders, or a station's folder; may repeat"

    command = commands.add("demo", _demo, "walk the whole life cycle on synthetic hemispheres and cubes")
    command.add_argument("--out", metavar="DIR", help="default: a new folder in runs/")
    add_overrides(command)

    command = commands.add("train", _train, "train a classifier")
    command.add_argument("data", metavar="DIR", help="holds one folder of images a class")
    command.add_argument("--also", metavar="DIR", action="append", default=[], help=also_help)
    command.add_argument("--val", metavar="DIR", help=val_help)
    add_training_options(command)

    command = commands.add("mark-good", _mark_good, "say which classes get the verdict OK, with no training")
    command.add_argument("run", metavar="RUN")
    command.add_argument("classes", nargs="+", metavar="CLASS", help="all the good classes")
    add_output(command, "RUN", "the new run folder")

    command = commands.add("evaluate", _evaluate, "score a model on class folders")
    command.add_argument("model", metavar="MODEL", help="a run folder or an exported .onnx file")
    command.add_argument("data", metavar="DIR")
    add_output(command, "DIR", "the folder for metrics.json and report.html")
    command.add_argument("--allow-training-images", action="store_true", help="score images that it was trained on")
    add_comparison_option(command)

    command = commands.add("predict", _predict, "give each image a class, a confidence and a verdict")
    add_prediction_options(command, "the folder for predictions.csv")
    command.add_argument("--heatmaps", action="store_true", help="also save where the model looked")

    command = commands.add("serve", _serve, "run a station: verdicts over HTTP, a record, and a page for reviews")
    add_station_options(command)

    command = commands.add("novelty", _novelty, "test whether batches hold an unknown class")
    command.add_argument("run", metavar="RUN")
    command.add_argument("batches", nargs="+", metavar="BATCH_DIR", help="each folder is one batch, of any size")
    command.add_argument("--json", action="store_true", help="print a JSON list, and nothing else")
    command.add_argument("--method", choices=("batch_mean", "paper"), help="default: the run's own")
    command.add_argument("--false-alarm-rate", type=float, metavar="R", help="default: the run's own, 0.05")
    command.add_argument("--out", metavar="DIR", help="also write novelty.json and report.html there")
    command.add_argument("--overwrite", action="store_true", help="replace what an earlier command wrote there")

    command = commands.add("add-class", _add_class, "teach a run a new class, with no need of the old data")
    command.add_argument("run", metavar="RUN")
    command.add_argument(
        "data", metavar="DIR", help="holds the new class's folder, with about 20 images; or a station's folder"
    )
    command.add_argument("--also", metavar="DIR", action="append", default=[], help=also_help)
    command.add_argument("--val", metavar="DIR", help=val_help)
    add_training_options(command)

    command = commands.add("adapt", _adapt, "move a run to a new geometry")
    command.add_argument("run", metavar="RUN")
    command.add_argument("data", metavar="DIR", help="a few target images in class folders, or unlabelled ones")
    command.add_argument("--source", metavar="DIR", help="the old geometry's class folders; default: the run's sample")
    command.add_argument("--unlabelled", metavar="DIR", help="unlabelled target images, beside the shots")
    command.add_argument("--val", metavar="DIR", help="target " + val_help)
    command.add_argument("--method", choices=("dann", "joint", "finetune", "zero_shot", "target_only"))
    command.add_argument("--baselines", action="store_true", help="also run the other methods, and compare on --val")
    add_training_options(command)

    command = commands.add("export", _export, "write one ONNX file that predicts without torch")
    add_export_options(command)

    command = commands.add("benchmark", _benchmark, "regenerate the paper's experiments; run it again to go on")
    command.add_argument("data", metavar="DIR", help="holds train/ and test/, each with class folders")
    command.add_argument("--target", metavar="DIR", help="the same for the target geometry")
    command.add_argument("--out", required=True, metavar="DIR")
    command.add_argument("--parts", nargs="+", choices=("train", "novelty", "add-class", "add-class-baseline", "adapt"))
    command.add_argument("--held-out", nargs="+", metavar="CLASS", help="default: each class in turn")
    command.add_argument("--seeds", "--seed", type=whole_number(0), nargs="+", default=[0, 1, 2], metavar="N")
    command.add_argument("--shots", type=whole_number(1), nargs="+", default=[5, 10, 15, 20], metavar="K")
    command.add_argument("--adapt-shots", type=whole_number(1), nargs="+", default=[1, 2, 3, 4, 5], metavar="K")
    command.add_argument("--recipe", default="default", choices=("default", "fast", "paper"))
    command.add_argument("--resume", action="store_true", help="accepted for uniformity: a benchmark always goes on")
    add_overrides(command)
    return commands


def main(arguments: Sequence[str] | None = None) -> int:
    return build_commands().run(arguments)
