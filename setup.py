"""Ships the top-level configs/ folder inside the package, as `cwcn/configs`. The rest is in pyproject.toml."""

from setuptools import find_packages, setup

setup(
    packages=[*find_packages(include=["cwcn*", "tpl_quality*"]), "cwcn.configs"],
    package_dir={"cwcn.configs": "configs"},
    package_data={
        "": ["py.typed", "templates/*.html"],
        "cwcn.configs": ["*/*.yaml"],
        "cwcn.station": ["schema.sql", "page/*"],
    },
)
