"""The package in docs/plugins.md, installed into a folder of its own."""

import base64
import gzip
import json
import os
import tomllib

import jsonschema
import pytest
import yaml

from etl_assets_tests.manual import blocks
from etl_assets_tests.project import command, rejects

METADATA, CODE, PIPELINE = (blocks("docs/plugins.md", language)[0].text for language in ("toml", "python", "yaml"))
USUAL = {"extract": "inbox/*", "validate": {"columns": {"id": "integer"}}, "load": "out/{stem}.csv"}


@pytest.fixture
def install(project, monkeypatch):
    """Lays the package out as an installer does, which needs no build tools and no network."""
    folder = "site-packages"
    monkeypatch.setenv("PYTHONPATH", str(project.folder / folder), prepend=os.pathsep)
    monkeypatch.setenv("PYTHONDONTWRITEBYTECODE", "1")

    def install(code=CODE, **changes):
        package = tomllib.loads(METADATA)["project"] | changes
        info = f"{folder}/{package['name'].replace('-', '_')}-0.dist-info"
        groups = (
            f"[{group}]\n" + "".join(f"{name} = {path}\n" for name, path in entries.items())
            for group, entries in package["entry-points"].items()
        )
        project.write(f"{info}/entry_points.txt", "\n".join(groups))
        project.write(f"{info}/METADATA", f"Name: {package['name']}\nVersion: {package['version']}\n")
        project.write(f"{folder}/acme_etl.py", code)

    install()
    return install


def python(project, code):
    done = command("python", "-c", code, cwd=project.folder)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def fingerprints(project, *parts):
    code = "import json, etl_assets\nprint(json.dumps([etl_assets.Pipeline(name='p', **p).fingerprints for p in {}]))"
    return python(project, code.format([USUAL | part for part in parts]))


def test_a_package_adds_each_kind_and_its_version_counts(project, install):
    project.write("p.yaml", PIPELINE.replace("validate:", "validate:\n  gate: {max_error_rate: 1}"))
    project.write("shelves/sales/a.pairs.b64", base64.encodebytes(b"id:1 amount:5\n\nid:x amount:6\namount:7 id:3\n"))
    project.write("shelves/sales/b.pairs.b64", "abc")
    assert project.etl("run", "p.yaml").returncode == 1
    assert (project.folder / "out/a.pairs.b64.md").read_text() == "* 1, 500\n* 3, 700\n"
    loaded, held = project.json("run", "p.yaml")
    assert rejects(type("Result", (), loaded), "line", "record") == [("3", "id:x amount:6")]
    assert "damaged" in held["message"]
    install(version="1.1")
    assert project.json("status", "p.yaml")[0]["state"] == "stale"


def test_the_version_counts_for_each_kind_and_the_name_of_a_class_does_not(project, install):
    parts = [
        {"transform": [{"scale": {"columns": "id", "rate": 2}}]},
        {"extract": {"source": "inbox/*", "format": "pairs"}},
        {"extract": {"source": "inbox/*", "sign": ":"}},
        {"extract": "inbox/*.pairs.gz"},
        {"extract": {"source": "inbox/*.dat.b64", "format": "csv"}},
        {"extract": {"source": "vault://a/*.csv", "mount": "m"}},
        {"inputs": {"more": "more.pairs"}},
        {"load": "out/{stem}.md"},
        {},
    ]
    before = fingerprints(project, *parts)
    assert fingerprints(project, {"transform": [{"scale": {"columns": "id", "rate": 3}}]}) != before[:1]
    entries = tomllib.loads(METADATA.replace("Multiply", "Times"))["project"]["entry-points"]
    install(CODE.replace("Multiply", "Times"), **{"entry-points": entries})
    assert fingerprints(project, *parts) == before
    install(version="2")
    assert [old != new for old, new in zip(before, fingerprints(project, *parts), strict=True)] == [True] * 8 + [False]


def test_a_format_of_a_plug_in_comes_through_layers_beside_built_in_ones(project, install):
    project.declare("id: integer", extract="sign: ':', delimiter: ';'")
    project.deliver(gzip.compress(b"id:1\n"), "a.pairs.gz")
    project.deliver("id;v\n2;a\n", "b.csv")
    assert project.etl("run", "p.yaml").returncode == 0
    assert project.rows() == [["1"], ["2"]]


def test_the_schema_has_a_plug_ins_keys(project, install):
    schema = json.loads(project.etl("schema").stdout)
    jsonschema.validate(yaml.safe_load(PIPELINE), schema)
    with pytest.raises(jsonschema.ValidationError):
        jsonschema.validate(yaml.safe_load(PIPELINE.replace("sign:", "sing:")), schema)
    assert "The number to multiply by." in json.dumps(schema)


def test_the_reference_has_a_plug_ins_keys(project, install):
    page = project.etl("schema", "--markdown").stdout
    assert "- **`rate`** (whole number; required). The number to multiply by." in page
    for heading in ("Step: scale", "Format: pairs", "Layer: base64", "Source: vault", "Destination: .md"):
        assert f"\n### {heading}\n" in page


@pytest.mark.parametrize(
    ("changes", "says"),
    [
        ({"code": "import absent"}, "of acme-etl 1.0 (ModuleNotFoundError"),
        ({"code": "class Multiply: ..."}, "is not a subclass of etl_assets.plugins.Step"),
        ({"name": "other"}, 'acme-etl 1.0 and other 1.0 each add the step "scale"'),
    ],
)
def test_a_plug_in_that_cannot_be_used_is_named(project, install, changes, says):
    install(**changes)
    done = project.declare(transform="{scale: {columns: id, rate: 2}}").etl("run", "p.yaml")
    assert (done.returncode, says in " ".join(done.stderr.split())) == (2, True)


def test_a_run_of_built_in_kinds_scans_nothing_and_imports_no_other_kind(project, install):
    project.declare(extract="delimiter: ';'", transform="{lower: v}").deliver("id;v\n1;A\n")
    code = """
import json, sys, etl_assets
from etl_assets.core.registry import _installed
etl_assets.Extract(source="inbox/*.dat", format="csv"), etl_assets.run("p.yaml")
print(json.dumps([_installed.cache_info().misses, list(sys.modules)]))"""
    scans, modules = python(project, code)
    unused = ("acme_etl", "formats.workbook", "formats.parquet", "sources.http", "sources.s3", "steps.lookup")
    assert (project.rows(), scans, [name for name in modules if name.endswith(unused)]) == ([["1", "a"]], 0, [])
