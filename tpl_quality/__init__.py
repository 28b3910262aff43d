"""Part-quality grading over a model's life cycle. Names load on first use, so that importing needs no torch."""

from typing import TYPE_CHECKING

from cwcn.core.lazy import lazy_names

if TYPE_CHECKING:
    from cwcn.core.errors import UserError as UserError

    from .config import add_quality_config as add_quality_config
    from .workflows.adapting import adapt as adapt
    from .workflows.adding import add_class as add_class
    from .workflows.benchmarking import benchmark as benchmark
    from .workflows.evaluating import evaluate as evaluate
    from .workflows.exporting import export as export
    from .workflows.loading import load as load
    from .workflows.noticing import check_batches as check_batches
    from .workflows.noticing import load_novelty as load_novelty
    from .workflows.predicting import predict as predict
    from .workflows.training import train as train

__all__, __getattr__ = lazy_names(
    __name__,
    {
        "cwcn.core.errors": ["UserError"],
        ".config": ["add_quality_config"],
        ".workflows.adapting": ["adapt"],
        ".workflows.adding": ["add_class"],
        ".workflows.benchmarking": ["benchmark"],
        ".workflows.evaluating": ["evaluate"],
        ".workflows.exporting": ["export"],
        ".workflows.loading": ["load"],
        ".workflows.noticing": ["check_batches", "load_novelty"],
        ".workflows.predicting": ["predict"],
        ".workflows.training": ["train"],
    },
)
