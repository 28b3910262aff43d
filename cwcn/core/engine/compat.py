"""Everything that differs between Detectron2's 0.6 release and its main branch, and the check that it is there."""

import argparse
import os
import warnings
from collections.abc import Callable, Mapping

from ..command_line import Parser
from ..errors import explaining_missing_packages, require

with explaining_missing_packages():
    import torch
    from detectron2.utils import comm
    from detectron2.utils.file_io import PathManager

if hasattr(PathManager, "set_logging"):
    PathManager.set_logging(False)  # else iopath prints a telemetry traceback
warnings.filterwarnings("ignore", message="torch.meshgrid: in an upcoming release")
warnings.filterwarnings("ignore", message="TypedStorage is deprecated")


def write_metrics(losses: Mapping[str, torch.Tensor], data_time: float, step: int) -> None:
    """Gather the losses into the event storage. Raises FloatingPointError if they are not finite."""
    from detectron2.engine import SimpleTrainer

    takes_step = "cur_iter" in SimpleTrainer.write_metrics.__code__.co_varnames
    SimpleTrainer.write_metrics(losses, data_time, *[step] * takes_step)


def train_net_parser() -> argparse.ArgumentParser:
    from detectron2.engine import default_argument_parser

    stock = default_argument_parser()
    parser = Parser(description="Train or evaluate a recipe of cwcn or tpl_quality.", parents=[stock], add_help=False)
    parser.add_argument("--overwrite", action="store_true", help="replace what an earlier command wrote")
    return parser


def launch(work: Callable[[argparse.Namespace], None], options: argparse.Namespace, device: str) -> None:
    """Run `work` in this process, in one process a GPU, or as one of the processes that torchrun started."""
    from detectron2 import engine

    if int(os.environ.get("WORLD_SIZE", "1")) > 1:  # Detectron2's launch would make each of these the main process
        _join_process_group(on_gpus=device != "cpu" and torch.cuda.is_available())
        work(options)
        comm.synchronize()
        torch.distributed.destroy_process_group()
        return
    gpus = torch.cuda.device_count()
    require(
        options.num_gpus * options.num_machines <= 1 or options.num_gpus <= gpus,
        f"--num-gpus is {options.num_gpus}, and this machine has {gpus}; for several CPU processes, use torchrun",
    )
    engine.launch(work, options.num_gpus, options.num_machines, options.machine_rank, options.dist_url, (options,))


def _join_process_group(on_gpus: bool) -> None:
    if on_gpus:
        torch.cuda.set_device(int(os.environ["LOCAL_RANK"]))
    torch.distributed.init_process_group("nccl" if on_gpus else "gloo")
    per_machine = int(os.environ["LOCAL_WORLD_SIZE"])
    if hasattr(comm, "create_local_process_group"):
        comm.create_local_process_group(per_machine)
    else:
        comm._LOCAL_PROCESS_GROUP = torch.distributed.new_subgroups(per_machine)[0]
