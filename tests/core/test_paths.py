from pathlib import PurePosixPath, PureWindowsPath

import pytest

from cwcn.core.io.paths import name_below, shared_folder, way_to


@pytest.mark.parametrize(
    ("kind", "files", "names"),
    [
        (PurePosixPath, ["/line/a/1.png", "/line/ab/1.png"], ["a/1.png", "ab/1.png"]),
        (PureWindowsPath, [r"C:\Line\a\1.png", r"c:\line\b\1.png"], ["a/1.png", "b/1.png"]),
        (PureWindowsPath, [r"C:\a\1.png", r"D:\a\1.png"], ["C/a/1.png", "D/a/1.png"]),
        (PureWindowsPath, [r"C:\1.png", r"\\nas\cam\1.png"], ["C/1.png", "nas_cam/1.png"]),
    ],
)
def test_namesakes_stay_apart_on_any_drives(kind, files, names):
    root = shared_folder(kind(file).parent for file in files)
    assert [str(name_below(kind(file), root)) for file in files] == names


def test_a_label_file_names_an_image_on_another_drive_in_full():
    labels = PureWindowsPath(r"C:\work\labels")
    assert way_to(PureWindowsPath(r"C:\work\photos\1.png"), labels) == "../photos/1.png"
    assert way_to(PureWindowsPath(r"D:\photos\1.png"), labels) == "D:/photos/1.png"
