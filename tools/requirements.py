"""Print the dependencies of the plain install, for `make installs`."""

import argparse
import tomllib
from pathlib import Path

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--lowest", action="store_true", help="pin each to its floor")
    lowest = parser.parse_args().lowest
    project = tomllib.loads((Path(__file__).parents[1] / "pyproject.toml").read_text(encoding="utf-8"))["project"]
    for requirement in project["dependencies"]:
        print(requirement.replace(">=", "==") if lowest else requirement)
