"""Print each dependency pinned to its floor. `make floors` installs these."""

from pathlib import Path

import tomllib

if __name__ == "__main__":
    project = tomllib.loads((Path(__file__).parents[1] / "pyproject.toml").read_text(encoding="utf-8"))["project"]
    for requirement in project["dependencies"]:
        name, floor = requirement.split(">=")
        print(f"{name}=={floor}")
