"""Imports point one way."""

import ast
from graphlib import TopologicalSorter
from importlib.util import resolve_name

import pytest

from tests.helpers import ROOT, run_python

# From the bottom up. A part may import itself and the parts on earlier lines of its own list or the core's.
# The station serves both packages, so tpl_quality may import it too.
CORE = [
    "errors",
    "grouping lazy limits policy console",
    "command_line io",
    "reporting",
    "runs",
    "runtime",
    "engine novelty",
]
LAYERS = {
    "cwcn.core": CORE,
    "cwcn": [
        "station",
        "data modeling deploy",
        "config evaluation",
        "networks",
        "loading",
        "inspector training",
        "workflows",
        "cli",
    ],
    "tpl_quality": [
        "data modeling",
        "deploy",
        "config evaluation novelty",
        "networks recipes",
        "loading",
        "inspector training",
        "workflows",
        "cli",
    ],
}
PLACES = {
    f"{package}.{part}": (package, height)
    for package, layers in LAYERS.items()
    for height, layer in enumerate(layers)
    for part in layer.split()
}


def part_of(module):
    return ".".join(module.split(".")[: 3 if module.startswith("cwcn.core.") else 2])


@pytest.fixture(scope="module")
def imports():
    """Each module, and those of the project that it imports, inside functions too."""
    paths = [*ROOT.glob("cwcn/**/*.py"), *ROOT.glob("tpl_quality/**/*.py")]
    modules = {".".join(path.relative_to(ROOT).with_suffix("").parts): path for path in paths}
    found = {}
    for module, path in modules.items():
        names = set()
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.ImportFrom):
                base = resolve_name("." * node.level + (node.module or ""), module.rpartition(".")[0])
                names |= {base, *(f"{base}.{alias.name}" for alias in node.names)}
            elif isinstance(node, ast.Import):
                names |= {alias.name for alias in node.names}
        if part_of(module) in PLACES or not module.endswith("__"):
            found[module] = names & modules.keys()
    return found


def test_imports_point_one_way(imports):
    assert sum(map(len, imports.values())) > 500
    for module, imported in imports.items():
        package, height = PLACES[part_of(module)]
        for name in imported:
            other_package, other_height = PLACES[part_of(name)]
            is_below = other_height < height if other_package == package else other_package == "cwcn.core"
            is_below |= package == "tpl_quality" and part_of(name) == "cwcn.station"
            assert is_below or part_of(name) == part_of(module), f"{module} imports {name}"


def test_no_modules_import_each_other(imports):
    assert set(TopologicalSorter(imports).static_order()) >= imports.keys()


@pytest.mark.parametrize("package", ["cwcn", "tpl_quality"])
def test_help_needs_no_heavy_library(package):
    block = "import sys; sys.modules.update(torch=None, numpy=None, cv2=None, detectron2=None)"
    result = run_python("-c", f"{block}; from {package}.cli import main; main(['train', '--help'])")
    assert result.returncode == 0 and "--resume" in result.stdout


def test_the_station_needs_neither_torch_nor_a_detector():
    block = "import sys; sys.modules.update({name: None for name in ('torch', 'detectron2', 'cwcn.deploy')})"
    assert run_python("-c", f"{block}; import cwcn.station.server, cwcn.station.comparison").stderr == ""
