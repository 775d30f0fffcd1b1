"""From files to pipelines."""

import os
import re
from pathlib import Path

from etl_assets.core.errors import PipelineError
from etl_assets.core.names import nearest
from etl_assets.core.secrets import redact
from etl_assets.pipeline import yaml_text
from etl_assets.pipeline.declaration import Pipeline
from etl_assets.steps.references import beside, import_file


def load_pipeline(path: str | os.PathLike[str]) -> Pipeline:
    """The pipeline that a YAML file declares, or the one that a Python file builds."""
    file = Path(path)
    token = beside.set(file.parent.resolve())
    try:
        if not file.is_file():
            raise PipelineError(_not_found(file))
        return _from_python(file.resolve()) if file.suffix == ".py" else _from_yaml(file)
    except PipelineError as error:
        raise PipelineError("\n".join(f"{file}: {line}" for line in str(error).splitlines())) from None
    finally:
        beside.reset(token)


def pipeline_files(folder: Path) -> list[Path]:
    """The YAML files of a folder, other tools' aside, and its files named *_pipeline.py. A file stands for itself."""
    if folder.is_file():
        return [folder]
    own = re.compile(r"(?!\.|(dagster|defs|workspace|(docker-)?compose)\.).+(\.ya?ml|_pipeline\.py)")
    return sorted(path for path in folder.glob("*") if own.fullmatch(path.name))


def name_for(file: Path) -> str:
    return re.sub(r"[^A-Za-z0-9_]", "_", file.name.removesuffix("_pipeline.py").removesuffix(file.suffix))


def _not_found(file: Path) -> str:
    found = nearest(file.name, (path.name for path in pipeline_files(file.parent)))
    return "no such pipeline file. " + (f'Did you mean "{found}"?' if found else 'Draft one with "etl init SAMPLE".')


def _from_yaml(file: Path) -> Pipeline:
    try:
        declared = yaml_text.parse(file.read_text(encoding="utf-8-sig"))
    except (OSError, UnicodeDecodeError) as error:
        raise PipelineError(f"cannot be read as a pipeline file ({error}). It must be YAML, saved as UTF-8.") from None
    if not isinstance(declared, dict):
        raise PipelineError(
            'not a pipeline file, which has the keys extract, validate and load. Try "etl init SAMPLE".'
        )
    return Pipeline(**{"name": name_for(file), **declared})


def _from_python(file: Path) -> Pipeline:
    try:
        module = import_file(file, file.parent)
    except PipelineError:
        raise
    except (Exception, SystemExit) as error:
        raise PipelineError(redact(f"running it raised {type(error).__name__}: {error}")) from error
    found = {id(value): value for value in vars(module).values() if isinstance(value, Pipeline)}
    if len(found) != 1:
        raise PipelineError(f"it builds {len(found)} pipelines. Assign exactly one Pipeline(...) to a name in it.")
    return found.popitem()[1]
