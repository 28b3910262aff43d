"""The `cwcn` command. Each handler imports its own workflow, so that --help and exported models start quickly."""

import argparse
from collections.abc import Sequence
from pathlib import Path

from .core.command_line import (
    Commands,
    Parser,
    add_export_options,
    add_output,
    add_overrides,
    add_prediction_options,
    add_training_options,
    finish_predicting,
    is_setting,
    named,
    training_arguments,
    whole_number,
)
from .core.console import EXIT_ERROR
from .core.io.outputs import fresh_folder
from .station.options import add_comparison_option, add_station_options, station_arguments

Options = argparse.Namespace


def _train(options: Options) -> None:
    from .core.reporting.report import text_table
    from .evaluation.assessment import summarise
    from .training.report import describe_training
    from .workflows.train import train

    if options.data and is_setting(options.data) and len(options.overrides) % 2:  # DATA was left out
        options.data, options.overrides = None, [options.data, *options.overrides]
    inputs = named(options, "images", "val", "good", "unlabelled", "also", "start_from", "rules")
    run = train(options.data, **inputs, **training_arguments(options))
    metrics = run.metrics
    print(*describe_training(metrics), f"The run and its report are in {run.folder}.", sep="\n")
    if "AP" in metrics:
        print(*summarise(metrics), sep="\n")
    else:
        print(f"Next, score it on other parts: cwcn evaluate {run.folder} DATA --out DIR")
    if "old_classes" in metrics:
        rows = [[name, ap["before"], ap["after"]] for name, ap in metrics["old_classes"].items()]
        print(text_table(["Old class", "AP before", "AP after"], rows))
    elif options.start_from and not options.val:
        print("Without --val, what the old classes lost is not measured.")


def _evaluate(options: Options) -> None:
    from .evaluation.assessment import summarise
    from .station.comparison import COMPARISON, describe_comparison
    from .workflows.evaluate import evaluate

    arguments = named(options, "images", "good", "out", "rules", "flips", "allow_training_images", "overwrite")
    metrics = evaluate(options.model, options.data, against=options.against, **arguments)
    print(*(describe_comparison if COMPARISON in metrics else summarise)(metrics), sep="\n")
    print(f"Report: {options.out}/report.html")


def _predict(options: Options) -> int:
    from .workflows.predict import predict

    arguments = named(options, "out", "rules", "overlays", "labels", "label_count", "watch", "flips", "overwrite")
    return finish_predicting(predict(options.model, options.paths, **arguments), f"{options.out}/verdicts.csv")


def _serve(options: Options) -> None:
    from .workflows.serve import serve

    serve(options.model, rules=options.rules, **station_arguments(options))


def _check(options: Options) -> int:
    from .workflows.check import check

    out = options.out or fresh_folder(None, Path("runs/check"))
    result = check(options.data, out=out, **named(options, "images", "good", "overwrite"))
    print(result.summary())
    return EXIT_ERROR if result.problems.errors else 0


def _convert(options: Options) -> None:
    from .workflows.convert import convert

    dataset = convert(options.data, **named(options, "out", "images", "good", "overwrite"))
    print(f"Wrote {len(dataset.records)} images and {dataset.box_counts.total()} boxes to {options.out}.")


def _split(options: Options) -> None:
    from .workflows.split import GOOD_FILE, split

    arguments = named(options, "out", "images", "shots", "seeds", "all_boxes", "test_share", "rules", "overwrite")
    files = split(options.data, **arguments)
    print("Wrote", *files, sep="\n  ")
    for good in (file for file in files if file.name == GOOD_FILE):
        print(f"To teach the model what good parts look like, train on a draw with --also {good}.")


def _calibrate(options: Options) -> None:
    from .evaluation.operating_point import describe_rates
    from .workflows.calibrate import calibrate

    arguments = named(options, "out", "images", "good", "rules", "miss_rate", "false_reject_rate", "overwrite")
    metrics = calibrate(options.run, options.data, **arguments).metrics
    print(*metrics["calibration"]["remarks"], *describe_rates(metrics["parts"]), sep="\n")
    print(f"The calibrated run and its report are in {options.out}.")


def _export(options: Options) -> None:
    from .workflows.export import export

    path = export(options.run, **named(options, "out", "rules", "exact", "check_images", "overwrite"))
    print(f"Wrote {path}. Its findings match the run's.")


def _benchmark(options: Options) -> None:
    from .workflows.benchmark import benchmark

    arguments = named(options, "out", "images", "recipes", "shots", "seeds", "all_boxes", "single_scene", "unlabelled")
    print(benchmark(options.data, options.test, overrides=options.overrides, **arguments))
    print(f"Every table and figure: {options.out}/report.html")


def _demo(options: Options) -> None:
    from .workflows.demo import demo

    folder, metrics = demo(options.out, options.overrides)
    print(f"On {metrics['images']} other synthetic chips: mAP {metrics['AP']:.1f}, AP50 {metrics['AP50']:.1f}.")
    print(f"Detections: {folder}/detections.jpg\nReport: {folder}/run/report.html")


def _share(text: str) -> float:
    try:
        return float(text.removesuffix("%")) / (100 if text.endswith("%") else 1)
    except ValueError:
        raise argparse.ArgumentTypeError(f"expected a share such as 0.05 or 5%, got {text!r}") from None


def _add_data(command: Parser, good: bool = True, optional: bool = False) -> None:
    what = "a COCO, CVAT, Label Studio, LabelMe, VOC or YOLO export, or folders with masks"
    command.add_argument("data", nargs="?" if optional else None, metavar="DATA", help=what)
    command.add_argument("--images", metavar="DIR", help="where the images are, if not beside the labels")
    if good:
        command.add_argument("--good", metavar="DIR", help="a folder of images that are confirmed good")


def _add_rules(command: Parser, purpose: str = "in place of the model's own") -> None:
    command.add_argument("--rules", metavar="FILE", help=f"acceptance rules in YAML, {purpose}")


def _add_draws(command: Parser, seeds: list[int]) -> None:
    command.add_argument("--shots", type=whole_number(1), nargs="+", default=[1, 5, 10], metavar="K")
    command.add_argument("--seeds", "--seed", type=whole_number(0), nargs="+", default=seeds, metavar="N")
    command.add_argument("--all-boxes", action="store_true", help="keep every box of an image, and not just one")


def build_commands() -> Commands:
    commands = Commands("cwcn", "Find defects from a handful of labelled examples.")
    model_help, flips_help = "a run folder or an exported .onnx file", "also look at the mirror images (4x the time)"

    command = commands.add("demo", _demo, "train and test on synthetic sensor chips")
    command.add_argument("--out", metavar="DIR", help="default: a new folder in runs/")
    add_overrides(command)

    command = commands.add("check", _check, "list every problem in labelled data, and draw a sheet of crops")
    _add_data(command)
    command.add_argument("--out", metavar="DIR", help="where the sheet goes; default: a new folder in runs/")
    command.add_argument("--overwrite", action="store_true", help="replace an earlier sheet there")

    command = commands.add("train", _train, "learn from labelled defects, from good parts, or from both")
    _add_data(command, optional=True)
    _add_rules(command, "to store in the run; their patterns name parts and scenes")
    command.add_argument("--val", metavar="DATA", help="labelled images to score at the end")
    command.add_argument(
        "--also",
        metavar="DATA",
        action="append",
        default=[],
        help="more training data, or a station's folder; may repeat",
    )
    command.add_argument("--unlabelled", metavar="DIR", help="images with no labels, for self-training")
    command.add_argument("--from", dest="start_from", metavar="RUN", help="fine-tune this run")
    add_training_options(command)

    command = commands.add("evaluate", _evaluate, "score a model on labelled images")
    command.add_argument("model", metavar="MODEL", help=model_help)
    _add_data(command)
    _add_rules(command)
    add_output(command, "DIR", "the folder for metrics.json, coco_results.json and report.html")
    command.add_argument("--flips", action="store_true", help=flips_help)
    command.add_argument("--allow-training-images", action="store_true", help="score images that it was trained on")
    add_comparison_option(command)

    command = commands.add("calibrate", _calibrate, "set the verdict thresholds on held-out parts")
    command.add_argument("run", metavar="RUN")
    _add_data(command, optional=True)
    _add_rules(command, "to calibrate under, and to store in the new run")
    add_output(command, "RUN2", "the calibrated copy of the run")
    command.add_argument("--miss-rate", type=_share, metavar="R", help="the most bad parts that may pass, such as 2%%")
    command.add_argument("--false-reject-rate", type=_share, metavar="R", help="the most good parts called NG")

    command = commands.add("predict", _predict, "give each image a verdict and boxes")
    add_prediction_options(command, "the folder for verdicts.csv and predictions.json")
    _add_rules(command)
    command.add_argument("--overlays", action="store_true", help="also save each image with its verdict and findings")
    command.add_argument(
        "--labels", choices=("labelme", "coco"), help="also write the most uncertain images to correct"
    )
    command.add_argument("--label-count", type=whole_number(1), default=50, metavar="N", help="how many; default: 50")
    command.add_argument("--flips", action="store_true", help=flips_help)

    command = commands.add("serve", _serve, "run a station: verdicts over HTTP, a record, and a page for reviews")
    add_station_options(command)
    _add_rules(command)

    command = commands.add("export", _export, "write one ONNX file that predicts without torch")
    add_export_options(command)
    _add_rules(command, "to store in the file, in place of the run's own")
    command.add_argument(
        "--check-images", nargs="+", default=[], metavar="PATH", help="also compare on your own images"
    )

    command = commands.add("convert", _convert, "write the records as the trainer sees them, as COCO")
    _add_data(command)
    add_output(command, "FILE.json", "the file to write")

    command = commands.add("split", _split, "hold out whole parts for testing, and draw seeded k-shot files")
    _add_data(command, good=False)
    add_output(command, "DIR", "the folder for the COCO files")
    _add_draws(command, [0])
    _add_rules(command, "whose patterns name parts and scenes")
    command.add_argument("--test-share", type=_share, default=0.3, metavar="R", help="of the parts; default: 0.3")

    command = commands.add("benchmark", _benchmark, "train and score recipes x shots x seeds; run it again to go on")
    _add_data(command, good=False)
    command.add_argument("--test", required=True, metavar="DATA", help="the images to score")
    command.add_argument("--out", required=True, metavar="DIR")
    command.add_argument("--recipes", nargs="+", default=["default"], metavar="R", help='such as "default KEY VALUE"')
    _add_draws(command, [0, 1, 2])
    command.add_argument("--resume", action="store_true", help="accepted for uniformity: a benchmark always goes on")
    command.add_argument("--single-scene", metavar="SCENE", help="also train on this scene alone, for Gap_AP")
    command.add_argument("--unlabelled", metavar="DIR", help="also self-train on these images, in a row of its own")
    add_overrides(command)
    return commands


def main(arguments: Sequence[str] | None = None) -> int:
    return build_commands().run(arguments)
