"""A folder of pipelines as a Dagster Component, for a project that `dg` manages."""

import dagster as dg
from pydantic import Field

from etl_assets.core.errors import PipelineError
from etl_assets.orchestration.build import build_definitions
from etl_assets.pipeline.loader import pipeline_files


class PipelinesComponent(dg.Component, dg.Model, dg.Resolvable):
    """The assets, checks, jobs, sensors and schedules of each etl_assets pipeline in a folder."""

    path: str = Field(default=".", description="The folder, or one pipeline file, from the folder of this defs.yaml.")

    def build_defs(self, context: dg.ComponentLoadContext) -> dg.Definitions:
        folder = (context.path / self.path).resolve()
        if not (files := pipeline_files(folder)):
            raise PipelineError(f'No pipeline file is in {folder}. Put one there, or correct "path" in defs.yaml.')
        return build_definitions(files)
