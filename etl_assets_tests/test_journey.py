"""A newcomer's way through the README, outside the checkout and with the newest dependencies that are allowed."""

import shutil
import subprocess
import sys
import tarfile
import zipfile
from contextlib import suppress

import httpx
import psycopg
import pytest

from etl_assets_tests.manual import blocks, follow, shell
from etl_assets_tests.project import REPOSITORY
from etl_assets_tests.unattended.services import etl_ui, free_port, started, wait_for

pytestmark = pytest.mark.journey

EXTRAS = ("delta", "iceberg", "pgp", "s3", "sftp", "celery")


def output(*words, cwd=None):
    return subprocess.run(words, cwd=cwd, check=True, stdout=subprocess.PIPE, text=True).stdout


def page(url):
    with suppress(httpx.TransportError):
        return httpx.get(url, trust_env=False).raise_for_status().text
    return ""


def new_environment(folder):
    output(sys.executable, "-m", "venv", folder)
    return folder / "bin"


@pytest.fixture(scope="module", autouse=True)
def _outside_the_checkout():
    """Only what is imported gets compiled, and only once. Compiling everything would be most of an installation."""
    with pytest.MonkeyPatch.context() as patch:
        patch.delenv("PYTHONPATH", raising=False)
        patch.delenv("PYTHONDONTWRITEBYTECODE", raising=False)
        yield


@pytest.fixture(scope="module")
def repository(tmp_path_factory):
    """A git repository with the files of the checkout as they are now, committed or not."""
    folder = tmp_path_factory.mktemp("repository")
    output("git", "init", "--quiet", folder)
    output("git", "--work-tree", REPOSITORY, "add", "--all", cwd=folder)
    output("git", "-c", "user.name=Ann", "-c", "user.email=ann@example.com", "commit", "--message=All", cwd=folder)
    return folder


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    """The sdist, and the wheel that is made from it."""
    programs = new_environment(folder := tmp_path_factory.mktemp("built"))
    output(programs / "pip", "install", "build")
    output(programs / "python", "-m", "build", "--outdir", folder, REPOSITORY)
    return next(folder.glob("*.tar.gz")), next(folder.glob("*.whl"))


@pytest.fixture(scope="module")
def install(built, repository, tmp_path_factory):
    """Installs from the wheel or from git, and gives the folder of programs. Equal extras share their dependencies."""
    # The pip that comes with Python 3.11 takes no git URL without a host.
    urls, environments = {"wheel": built[1].as_uri(), "git": f"git+file://localhost{repository}"}, {}

    def installed(origin, extras=()):
        if extras not in environments:
            environments[extras] = new_environment(tmp_path_factory.mktemp("installed"))
        pip, name = environments[extras] / "pip", f"etl-assets[{','.join(extras)}]" if extras else "etl-assets"
        output(pip, "uninstall", "--yes", "etl-assets")
        output(pip, "install", "--no-compile", f"{name} @ {urls[origin]}")
        output(pip, "check")
        return environments[extras]

    return installed


def test_the_wheel_and_the_sdist_hold_the_package_and_nothing_stray(built, repository):
    files = output("git", "ls-files", cwd=repository).splitlines()
    package = {name for name in files if name.startswith("etl_assets/")}
    assert {"etl_assets/py.typed", "etl_assets/desk/templates/desk.css"} < package
    with tarfile.open(built[0]) as sdist, zipfile.ZipFile(built[1]) as wheel:
        assert {name for name in wheel.namelist() if ".dist-info/" not in name} == package
        assert {name.partition("/")[2] for name in sdist.getnames()} == {
            *package,
            *(name for name in files if name.startswith("docs/")),
            *("README.md", "CHANGELOG.md", "pyproject.toml", "PKG-INFO", ".gitignore"),
        }


@pytest.mark.parametrize(
    ("origin", "extras"),
    [("wheel", ()), ("git", ()), ("git", EXTRAS), ("wheel", EXTRAS)],
    ids=["wheel", "git", "git with extras", "wheel with extras"],
)
def test_the_readme_runs(install, tmp_path, origin, extras):
    shutil.copytree(REPOSITORY / "pipelines/inbox/orders", tmp_path / "inbox")
    follow("README.md", tmp_path, install(origin, extras))
    assert (tmp_path / "shop.duckdb").exists()


def test_from_a_draft_to_a_row_in_postgres(install, project, postgres_url):
    programs = install("wheel")

    def etl(words):
        return shell(f"etl {words}", project.folder, programs, WAREHOUSE_URL=postgres_url).returncode

    def rows():
        with psycopg.connect(postgres_url) as database:
            return database.execute("select count(*) from orders").fetchone()[0]

    shutil.copy(REPOSITORY / "pipelines/inbox/orders/2026-01.csv", project.folder / "inbox/sample.csv")
    assert [etl("init inbox/sample.csv > orders.yaml"), etl("run orders.yaml")] == [0, 0]
    draft, example = (project.folder / "orders.yaml").read_text(), blocks("README.md", "yaml")[0].text
    project.write("orders.yaml", draft[: draft.index("load:")] + example[example.index("load:") :])
    assert (etl("run orders.yaml --stale"), rows()) == (0, 100)

    with etl_ui(project, {"WAREHOUSE_URL": postgres_url}, programs / "etl") as ui:
        project.deliver("ID,Email,Amount,Order Date,Category\n1,a@b,2.50,01/02/2026,A\n", "next.csv")
        wait_for("both partitions", lambda: ui.partitions("orders", "load")[0] == ["next.csv", "sample.csv"])
    assert rows() == 101

    with started(programs / "etl", "desk", "--port", str(port := free_port()), cwd=project.folder):
        wait_for("the desk", lambda: "orders" in page(f"http://127.0.0.1:{port}"))


def test_a_feature_without_its_extra_says_which_to_install(install, project):
    programs = install("wheel")
    project.deliver("-----BEGIN PGP MESSAGE-----\n", "a.csv.pgp")
    project.write("key.asc", "")

    def said(extract="inbox/*", load="'out/{stem}.csv'", line="etl run p.yaml", **variables):
        project.write("p.yaml", f"extract: {extract}\nvalidate: {{columns: {{id: integer}}}}\nload: {load}\n")
        done = shell(line, project.folder, programs, **variables)
        assert done.returncode, done
        return done.stdout + done.stderr

    answers = [
        ("delta", said(load="{destination: 'delta:///lake', table: t}")),
        ("iceberg", said(load="{destination: 'iceberg:///lake', table: a.t}")),
        ("pgp", said("{source: inbox/*, decrypt: {key: key.asc}}")),
        ("s3", said("s3://bucket/*.csv")),
        ("s3", said(load="'s3://bucket/{stem}.csv'")),
        ("sftp", said("sftp://ann@127.0.0.1/*.csv")),
        ("celery", said(line="python -m etl_assets.definitions", ETL_CELERY_URL="redis://127.0.0.1")),
    ]
    assert {extra for extra, _ in answers} == set(EXTRAS)
    assert [answer for extra, answer in answers if f'pip install ".[{extra}]"' not in answer] == []


def test_the_extras_bring_all_that_their_features_need(install, project):
    programs = install("wheel", EXTRAS)
    lakes = "{destination: 'delta:///delta', table: t}, {destination: 'iceberg:///iceberg', table: a.t}"
    project.declare(load=lakes).deliver("id,v\n1,a\n")
    assert "1 read, 1 loaded" in shell("etl run p.yaml", project.folder, programs).stdout
    output(
        programs / "python",
        "-c",
        "import s3fs, paramiko, redis, dagster_celery, etl_assets.formats.pgp_process",
        cwd=project.folder,
    )
