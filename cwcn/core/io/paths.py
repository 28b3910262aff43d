"""How absolute paths lie to each other. On Windows they may be on different drives, and then share no folder."""

import re
from collections.abc import Iterable
from pathlib import PurePath, PurePosixPath


def shared_folder[AnyPath: PurePath](folders: Iterable[AnyPath]) -> AnyPath:
    """The deepest folder that is, or holds, each of them. Across drives it is the empty path."""
    first, *others = set(folders)
    holding_all = (place for place in (first, *first.parents) if all(each.is_relative_to(place) for each in others))
    return next(holding_all, type(first)())


def name_below(path: PurePath, root: PurePath) -> PurePosixPath:
    """`root` is a `shared_folder`. Where that is empty, the drive becomes the first folder."""
    if path.is_relative_to(root):
        return PurePosixPath(*path.parts[len(root.parts) :])
    return PurePosixPath(re.sub(r"\W+", "_", path.drive).strip("_"), *path.parts[1:])


def way_to(path: PurePath, start: PurePath) -> str:
    """`path` as a file in the folder `start` should name it: relative, unless it is on another drive."""
    shared = len(shared_folder([path, start]).parts)
    if not shared:
        return path.as_posix()
    return "/".join([".."] * (len(start.parts) - shared) + list(path.parts[shared:]))
