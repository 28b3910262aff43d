"""Few-shot defect detection. Names load on first use, so that `import cwcn` needs neither torch nor Detectron2."""

from typing import TYPE_CHECKING

from .core.lazy import lazy_names

__version__ = "0.1.0"

if TYPE_CHECKING:
    from .config import add_cwcn_config as add_cwcn_config
    from .core.errors import UserError as UserError
    from .workflows.benchmarking import benchmark as benchmark
    from .workflows.datasets import check as check
    from .workflows.datasets import convert as convert
    from .workflows.datasets import split as split
    from .workflows.evaluating import calibrate as calibrate
    from .workflows.evaluating import evaluate as evaluate
    from .workflows.exporting import export as export
    from .workflows.loading import load as load
    from .workflows.predicting import predict as predict
    from .workflows.training import train as train

__all__, __getattr__ = lazy_names(
    __name__,
    {
        ".config": ["add_cwcn_config"],
        ".core.errors": ["UserError"],
        ".workflows.benchmarking": ["benchmark"],
        ".workflows.datasets": ["check", "convert", "split"],
        ".workflows.evaluating": ["calibrate", "evaluate"],
        ".workflows.exporting": ["export"],
        ".workflows.loading": ["load"],
        ".workflows.predicting": ["predict"],
        ".workflows.training": ["train"],
    },
)
