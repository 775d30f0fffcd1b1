"""A pipeline in Python alone: three JSON files in, three out. Run it with `python pipelines/minimal_pipeline.py`."""

from pathlib import Path

from etl_assets import Column, Pipeline, Validate, run

CATEGORIES = {"A": "Electronics", "B": "Clothing", "C": "Home"}
REGIONS = {"US": "North America", "UK": "Europe", "DE": "Europe", "JP": "Asia"}

pipeline = Pipeline(
    name="minimal",
    root=Path(__file__).parent,
    extract="inbox/minimal/*.json",
    validate=Validate(
        columns={
            "id": Column(type="integer", required=True),
            "email": Column(required=True),
            "amount": Column(type="decimal", required=True, round=True),
        },
        other_columns="keep",
    ),
    transform=[{"email": str.lower}],
    enrich=[
        {"lookup": {"key": "category", "into": "category_name", "values": CATEGORIES, "default": "Unknown"}},
        {"lookup": {"key": "region", "into": "region_name", "values": REGIONS, "default": "Unknown"}},
        {"timestamp": "processed_at"},
    ],
    load="out/minimal/{stem}.json",
)

if __name__ == "__main__":
    for result in run(pipeline):
        print(f"{result.batch}: {result.status}, {result.counts}")
