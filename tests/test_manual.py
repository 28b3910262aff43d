"""The README's commands and the pages that they write, as a user meets them."""

import html
import os
import re
import shlex
import shutil
import subprocess
import sys
import zipfile

import pytest

import cwcn
import tpl_quality
from cwcn.cli import main as cwcn_main
from tests.helpers import ROOT, TOY, TOY_QUALITY, save_text, write_easy_parts
from tpl_quality.cli import main as quality_main

HOSTILE = "<img src=x onerror=document.write('ran')> $x$ 划痕"
SHORT = {
    "cwcn": ["SOLVER.MAX_ITER", "2", "MODEL.GOOD_PARTS.PATCHES", "64"],
    "tpl-quality": ["SOLVER.MAX_ITER", "2", "QUALITY.NETWORK.SIZE", "84"],
}


def test_the_readmes_commands_run_with_the_real_backbone(tmp_path, monkeypatch, capsys):
    """Only the numbers of steps and patches are cut. This downloads the default weights, once."""
    monkeypatch.chdir(tmp_path)
    commands = re.findall(r"^(cwcn|tpl-quality) ([^#\n]*)", (ROOT / "README.md").read_text(), re.MULTILINE)
    assert len(commands) >= 8
    for program, line in [("cwcn", "demo"), *commands]:
        arguments = shlex.split(line)
        trains = arguments[0] in ("demo", "train", "add-class", "adapt")
        assert (cwcn_main if program == "cwcn" else quality_main)(arguments + SHORT[program] * trains) == 0, line
    assert "synthetic" in capsys.readouterr().out
    assert (tmp_path / "runs/demo/detections.jpg").exists()


def test_links_between_the_pages_hold():
    for page in [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md"), ROOT / "datasets/README.md"]:
        for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
            path = page.parent / target if target else page
            assert path.exists(), f"{page.name} links to {target}"
            if anchor:
                headings = re.findall(r"^#+ (.*)", path.read_text(), re.MULTILINE)
                assert anchor in [heading.lower().replace(" ", "-") for heading in headings], f"{page.name}: {anchor}"


@pytest.fixture(scope="module")
def pages(parts, tmp_path_factory):
    """A report of each package, with a class whose name is markup."""
    folder = tmp_path_factory.mktemp("pages")
    for seed, name in enumerate(("train", "test")):
        data = write_easy_parts(folder / f"{name}.json", [["scratch"], ["scratch"], []], seed)
        save_text(data, data.read_text().replace("scratch", HOSTILE))
        for source, grade in (("good", "good"), ("damaged", HOSTILE)):
            shutil.copytree(parts / "cube" / name / source, folder / f"graded_{name}" / grade)
    cwcn.train(folder / "train.json", val=folder / "test.json", out=folder / "a", overrides=TOY)
    tpl_quality.train(folder / "graded_train", val=folder / "graded_test", out=folder / "b", overrides=TOY_QUALITY)
    return [folder / name / "report.html" for name in "ab"]


def test_reports_are_offline_and_keep_names_as_text(pages):
    for page in pages:
        content = page.read_text(encoding="utf-8")
        assert HOSTILE not in content and HOSTILE in html.unescape(content)
        assert all(source.startswith("data:") for source in re.findall(r'(?:src|href)="([^"]*)', content))


def test_reports_in_a_real_browser(pages, tmp_path):
    browser = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
    if not browser:
        pytest.skip("needs Chromium on the PATH")
    quiet = ["headless", "disable-gpu", "disable-quic", "no-first-run", "disable-background-networking"]
    quiet += ["disable-component-update", "disable-sync"]
    flags = [f"--{flag}" for flag in quiet] + ["--no-sandbox"] * (hasattr(os, "geteuid") and os.geteuid() == 0)
    for page in pages:
        command = [browser, *flags, f"--user-data-dir={tmp_path}", "--dump-dom", page.as_uri()]
        document = subprocess.run(command, capture_output=True, text=True, timeout=60).stdout
        assert f"<td>{html.escape(HOSTILE, quote=False)}</td>" in document
        assert "<h2>Confusion matrix</h2>" in document and '<img src="x"' not in document


def test_the_wheel_holds_the_recipes_and_templates(tmp_path):
    source = tmp_path / "source"
    source.mkdir()
    for name in ("cwcn", "tpl_quality", "configs", "setup.py", "pyproject.toml", "README.md", "LICENSE"):
        (shutil.copytree if (ROOT / name).is_dir() else shutil.copy)(ROOT / name, source / name)
    build = [sys.executable, "-m", "pip", "wheel", "-q", "--no-deps", "--no-build-isolation", "-w", tmp_path, source]
    subprocess.run(build, check=True)
    names = set(zipfile.ZipFile(next(tmp_path.glob("*.whl"))).namelist())
    expected = {f"cwcn/{path.relative_to(ROOT).as_posix()}" for path in ROOT.glob("configs/*/*.yaml")}
    assert names >= expected | {"cwcn/core/reporting/templates/report.html", "cwcn/py.typed", "tpl_quality/py.typed"}
    station = [ROOT / "cwcn/station/schema.sql", *ROOT.glob("cwcn/station/page/*")]
    assert names >= {path.relative_to(ROOT).as_posix() for path in station}
