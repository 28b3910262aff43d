"""Holding out whole parts for testing, and drawing k-shot files from the rest."""

from collections.abc import Sequence
from pathlib import Path

from ..core.errors import require
from ..core.io.files import PathLike
from ..core.io.outputs import Output, claim_folder
from ..data.reading import read_dataset
from ..data.shots import draw_shots, hold_out
from ..data.writing import coco_mark, write_coco
from ..deploy.rules_file import RulesLike, make_rules
from ..evaluation.labelled_parts import with_names

GOOD_FILE = "good.json"


def split(
    data: PathLike,
    *,
    out: PathLike,
    images: PathLike | None = None,
    shots: Sequence[int] = (1, 5, 10),
    seeds: Sequence[int] = (0,),
    all_boxes: bool = False,
    test_share: float = 0.3,
    rules: RulesLike | None = None,
    overwrite: bool = False,
) -> list[Path]:
    """Hold out `test_share` of the parts as test.json, write the rest as pool.json, and draw k-shot files from it.

    The pool's good parts go in good.json. All seeds share the one test set, so that their scores can be compared.
    """
    require(0 <= test_share < 1, f"--test-share lies between 0 and 1; got {test_share}")
    dataset = with_names(read_dataset(data, images), make_rules(rules or {}))
    dataset.problems.tell_warnings()
    require(dataset.classes, f"{data} holds no boxes")
    pool, test = hold_out(dataset.records, test_share, seed=0)
    files = {"pool.json": pool, "test.json": test} if test else {}
    if good := [record for record in pool if not record.boxes]:
        files[GOOD_FILE] = good
    for seed in seeds:
        for count in shots:
            files[f"{count}_{'images' if all_boxes else 'shot'}_seed{seed}.json"] = draw_shots(
                pool, count, seed, all_boxes
            )
    folder = claim_folder(out, [Output(name, coco_mark("split")) for name in files], overwrite)
    require(
        Path(data).resolve() not in [(folder / name).resolve() for name in files],
        f"{data} would be replaced; choose another --out",
    )
    for name, records in files.items():
        write_coco(folder / name, records, dataset.classes, "split")
    return [folder / name for name in files]
