"""pyproject.toml declares the libraries that the source imports, and no others."""

import ast
import sys
import tomllib
from importlib.metadata import packages_distributions

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from etl_assets_tests.project import REPOSITORY

NOT_IMPORTED = {
    "dagster-webserver",  # `etl ui` starts it.
    "numpy",  # Declared for its lower bound.
    "redis",  # Celery's broker.
}


def declared():
    project = tomllib.loads((REPOSITORY / "pyproject.toml").read_text())["project"]
    extras = [line for extra, lines in project["optional-dependencies"].items() if extra != "dev" for line in lines]
    return {canonicalize_name(one.name): one.specifier for one in map(Requirement, project["dependencies"] + extras)}


def imported():
    modules = set()
    for file in (REPOSITORY / "etl_assets").rglob("*.py"):
        for node in ast.walk(ast.parse(file.read_bytes())):
            if isinstance(node, ast.Import):
                modules.update(alias.name for alias in node.names)
            elif isinstance(node, ast.ImportFrom) and not node.level:
                modules.add(node.module)
    packages = {module.partition(".")[0] for module in modules} - {*sys.stdlib_module_names, "etl_assets"}
    providers = packages_distributions()
    return {canonicalize_name(providers.get(package, [package])[0]) for package in packages}


def test_each_imported_library_is_declared_and_each_declared_one_is_used():
    assert declared().keys() == imported() | NOT_IMPORTED


def test_each_has_a_lower_bound_that_the_pinned_version_meets():
    lines = (REPOSITORY / "constraints.txt").read_text().splitlines()
    pins = {canonicalize_name(name): pin for name, _, pin in (line.partition("==") for line in lines)}
    assert [name for name, bounds in declared().items() if ">=" not in str(bounds) or pins[name] not in bounds] == []
