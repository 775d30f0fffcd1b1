"""Dagster and pandas as it is usually written: an asset per stage, frames passed through the default IO manager."""

import os
from pathlib import Path

import dagster as dg
import pandas as pd

CATEGORIES = {"A": "Electronics", "B": "Clothing", "C": "Home", "D": "Toys"}
REGIONS = {"US": "United States", "UK": "United Kingdom", "DE": "Germany"}


@dg.asset
def extract() -> pd.DataFrame:
    return pd.read_csv("inbox/orders.csv", dtype=str, keep_default_na=False, na_values=[""])


@dg.asset
def validate(extract: pd.DataFrame) -> pd.DataFrame:
    numbers = {name: pd.to_numeric(extract[name], errors="coerce") for name in ("id", "amount", "quantity")}
    typed = extract.assign(**numbers, date=pd.to_datetime(extract["date"], format="%Y-%m-%d", errors="coerce"))
    return typed.assign(valid=typed[["id", "email", "amount", "date"]].notna().all(axis=1))


@dg.asset
def transform(validate: pd.DataFrame) -> pd.DataFrame:
    rows = validate[validate["valid"]].drop(columns="valid")
    return rows.assign(email=rows["email"].str.lower())


@dg.asset
def enrich(transform: pd.DataFrame) -> pd.DataFrame:
    return transform.assign(
        category_name=transform["category"].map(CATEGORIES).fillna("Unknown"),
        region_name=transform["region"].map(REGIONS).fillna("Unknown"),
        processed_at=pd.Timestamp.now("UTC"),
    )


@dg.asset
def load(enrich: pd.DataFrame) -> None:
    Path("out").mkdir(exist_ok=True)
    enrich.to_parquet("out/orders.parquet", index=False)


@dg.asset
def error_report(validate: pd.DataFrame) -> None:
    validate[~validate["valid"]].to_csv("rejects.csv")


defs = dg.Definitions(
    assets=[extract, validate, transform, enrich, load, error_report],
    executor=dg.in_process_executor if os.environ.get("IN_PROCESS") else None,
)
