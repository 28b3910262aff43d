"""Part-quality grading over a model's life cycle. Names load on first use, so that importing needs no torch."""

from typing import TYPE_CHECKING

from cwcn.core.lazy import lazy_names

if TYPE_CHECKING:
    from cwcn.core.errors import UserError as UserError

    from .config import add_quality_config as add_quality_config
    from .loading import load as load
    from .workflows.adapt import adapt as adapt
    from .workflows.add_class import add_class as add_class
    from .workflows.benchmark import benchmark as benchmark
    from .workflows.evaluate import evaluate as evaluate
    from .workflows.export import export as export
    from .workflows.mark_good import mark_good as mark_good
    from .workflows.novelty import check_batches as check_batches
    from .workflows.novelty import load_novelty as load_novelty
    from .workflows.predict import predict as predict
    from .workflows.serve import serve as serve
    from .workflows.train import train as train

__all__, __getattr__ = lazy_names(
    __name__,
    {
        "cwcn.core.errors": ["UserError"],
        ".config": ["add_quality_config"],
        ".loading": ["load"],
        ".workflows.adapt": ["adapt"],
        ".workflows.add_class": ["add_class"],
        ".workflows.benchmark": ["benchmark"],
        ".workflows.evaluate": ["evaluate"],
        ".workflows.export": ["export"],
        ".workflows.mark_good": ["mark_good"],
        ".workflows.novelty": ["check_batches", "load_novelty"],
        ".workflows.predict": ["predict"],
        ".workflows.serve": ["serve"],
        ".workflows.train": ["train"],
    },
)
