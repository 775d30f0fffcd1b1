"""From files to pipelines."""

import os
import re
from collections.abc import Iterable
from pathlib import Path

from etl_assets.core.errors import PipelineError, cause_of
from etl_assets.core.names import nearest
from etl_assets.core.references import beside, import_file
from etl_assets.core.secrets import redact
from etl_assets.pipeline import families
from etl_assets.pipeline.declaration import Pipeline


def load_pipeline(path: str | os.PathLike[str]) -> Pipeline:
    """The pipeline that a YAML file declares, or one that a Python file builds: `feeds_pipeline.py:north`."""
    return families.only(load_pipelines(path), Path(path))


def load_pipelines(path: str | os.PathLike[str]) -> list[Pipeline]:
    """As `load_pipeline`, but all that a Python file builds, unless one is named."""
    file, name = families.split_address(path)
    token = beside.set(file.parent.resolve())
    try:
        if not file.is_file():
            raise PipelineError(_not_found(file))
        if families.is_base(file):
            raise PipelineError('a file whose name starts with "_" is no pipeline. Name one that extends it.')
        built = _from_python(file.resolve()) if file.suffix == ".py" else [families.from_yaml(file, name_for(file))]
        return families.chosen(built, name)
    except PipelineError as error:
        raise PipelineError("\n".join(f"{file}: {line}" for line in str(error).splitlines())) from None
    finally:
        beside.reset(token)


def load_each(files: Iterable[Path]) -> list[tuple[Path, Pipeline | PipelineError]]:
    """Each pipeline with its file, or a file with what is wrong with it.

    Where two have one name, the file that is so named keeps it, so that a stray copy cannot take over a ledger.
    """
    found: list[tuple[Path, Pipeline | PipelineError]] = []
    for file in files:
        try:
            found += [(file, pipeline) for pipeline in load_pipelines(file)]
        except Exception as error:
            found.append(
                (file, error if isinstance(error, PipelineError) else PipelineError(f"{file}: {cause_of(error)}"))
            )
    owners = {one.name: file for file, one in found if isinstance(one, Pipeline) and one.name == name_for(file)}
    for at, (file, one) in enumerate(found):
        if isinstance(one, Pipeline) and (owner := owners.setdefault(one.name, file)) != file:
            cure = 'Give this one its own "name".'
            found[at] = file, PipelineError(f'{file}: {owner.name} is named "{one.name}" too. {cure}')
    return found


def pipeline_files(folder: Path) -> list[Path]:
    """The YAML files of a folder, other tools' aside, and its files named *_pipeline.py.

    A file stands for itself, and so does one of its pipelines, such as feeds_pipeline.py:north.
    """
    if families.split_address(folder)[0].is_file():
        return [folder]
    own = re.compile(r"(?!\.|(dagster|defs|workspace|(docker-)?compose)\.).+(\.ya?ml|_pipeline\.py)")
    return sorted(path for path in folder.glob("*") if own.fullmatch(path.name) and not families.is_base(path))


def name_for(path: Path) -> str:
    file, name = families.split_address(path)
    return re.sub(r"[^A-Za-z0-9_]", "_", name or file.name.removesuffix("_pipeline.py").removesuffix(file.suffix))


def _not_found(file: Path) -> str:
    found = nearest(file.name, (path.name for path in pipeline_files(file.parent)))
    return "no such pipeline file. " + (f'Did you mean "{found}"?' if found else 'Draft one with "etl init SAMPLE".')


def _from_python(file: Path) -> list[Pipeline]:
    try:
        module = import_file(file, file.parent)
    except PipelineError:
        raise
    except (Exception, SystemExit) as error:
        raise PipelineError(redact(f"running it raised {type(error).__name__}: {error}")) from error
    return families.built_by(module)
