"""Imports point one way."""

import ast
from importlib.util import resolve_name

import pytest

from tests.helpers import ROOT, run_python

# Each part may import itself and the parts listed.
ALLOWED = {
    "cwcn.core": [],
    "cwcn.data": ["cwcn.core"],
    "cwcn.modeling": ["cwcn.core"],
    "cwcn.deploy": ["cwcn.core"],
    "cwcn.evaluation": ["cwcn.core", "cwcn.data", "cwcn.deploy"],
    "cwcn.config": ["cwcn.core", "cwcn.modeling"],
    "cwcn.workflows": ["cwcn.core", "cwcn.data", "cwcn.modeling", "cwcn.deploy", "cwcn.evaluation", "cwcn.config"],
    "cwcn.cli": ["cwcn.core", "cwcn.evaluation", "cwcn.workflows"],
}
BELOW_QUALITY = ["data", "modeling", "novelty", "grader", "passes", "evaluation", "config", "workflows", "cli"]
ALLOWED |= {
    f"tpl_quality.{name}": ["cwcn.core", *(f"tpl_quality.{lower}" for lower in BELOW_QUALITY[:position])]
    for position, name in enumerate(BELOW_QUALITY)
}


def part_of(module):
    return ".".join(module.split(".")[:2])


def test_imports_point_one_way():
    checked = 0
    for path in [*ROOT.glob("cwcn/**/*.py"), *ROOT.glob("tpl_quality/**/*.py")]:
        names = path.relative_to(ROOT).with_suffix("").parts
        if names[1].startswith("__"):
            continue
        own = part_of(".".join(names))
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.ImportFrom):
                module = resolve_name("." * node.level + (node.module or ""), ".".join(names[:-1]))
                imported = [f"{module}.{alias.name}" for alias in node.names]
            else:
                imported = [alias.name for alias in node.names] if isinstance(node, ast.Import) else []
            for name in imported:
                if name.startswith(("cwcn", "tpl_quality")) and name != "cwcn.__version__":
                    assert part_of(name) in [own, *ALLOWED[own]], f"{path} imports {name}"
                    checked += 1
    assert checked > 200


@pytest.mark.parametrize("package", ["cwcn", "tpl_quality"])
def test_help_needs_no_heavy_library(package):
    block = "import sys; sys.modules.update(torch=None, numpy=None, cv2=None, detectron2=None)"
    result = run_python("-c", f"{block}; from {package}.cli import main; main(['train', '--help'])")
    assert result.returncode == 0 and "--resume" in result.stdout
