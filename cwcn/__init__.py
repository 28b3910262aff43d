"""Few-shot defect detection. Names load on first use, so that `import cwcn` needs neither torch nor Detectron2."""

from typing import TYPE_CHECKING

from .core.lazy import lazy_names

__version__ = "0.2.0"

if TYPE_CHECKING:
    from .config import add_cwcn_config as add_cwcn_config
    from .core.engine.backbones import load_pretrained as load_pretrained
    from .core.errors import UserError as UserError
    from .loading import load as load
    from .workflows.benchmark import benchmark as benchmark
    from .workflows.calibrate import calibrate as calibrate
    from .workflows.check import check as check
    from .workflows.convert import convert as convert
    from .workflows.evaluate import evaluate as evaluate
    from .workflows.export import export as export
    from .workflows.predict import predict as predict
    from .workflows.serve import serve as serve
    from .workflows.split import split as split
    from .workflows.train import train as train

__all__, __getattr__ = lazy_names(
    __name__,
    {
        ".config": ["add_cwcn_config"],
        ".core.errors": ["UserError"],
        ".core.engine.backbones": ["load_pretrained"],
        ".loading": ["load"],
        ".workflows.benchmark": ["benchmark"],
        ".workflows.calibrate": ["calibrate"],
        ".workflows.check": ["check"],
        ".workflows.convert": ["convert"],
        ".workflows.evaluate": ["evaluate"],
        ".workflows.export": ["export"],
        ".workflows.predict": ["predict"],
        ".workflows.serve": ["serve"],
        ".workflows.split": ["split"],
        ".workflows.train": ["train"],
    },
)
