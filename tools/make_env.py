"""Install environment.yml and this checkout into a folder, with no conda on the machine. `make` runs this."""

import asyncio
import subprocess
import sys
from pathlib import Path

import yaml
from rattler import VirtualPackage, install, solve


async def make_environment(specification: Path, prefix: Path) -> None:
    wanted = yaml.safe_load(specification.read_text(encoding="utf-8"))
    packages = [item for item in wanted["dependencies"] if isinstance(item, str)]
    from_pip = [name for item in wanted["dependencies"] if isinstance(item, dict) for name in item["pip"]]
    records = await solve(wanted["channels"], packages, virtual_packages=VirtualPackage.detect())
    print(f"Installing {len(records)} packages into {prefix} (about 3 GB)", flush=True)
    await install(records, prefix.resolve(), show_progress=sys.stderr.isatty())
    pip = [
        str(prefix / "bin/python"),
        "-m",
        "pip",
        "install",
        "--quiet",
        "--no-warn-conflicts",
        "--root-user-action=ignore",
    ]
    subprocess.run([*pip, *from_pip], check=True)
    subprocess.run(
        [*pip, "--no-deps", "--no-build-isolation", "--editable", str(specification.resolve().parent)], check=True
    )


if __name__ == "__main__":
    asyncio.run(make_environment(Path(sys.argv[1]), Path(sys.argv[2])))
