"""The orders workload as one lazy Polars plan. It drops bad rows, and a ragged row would stop it."""

from datetime import UTC, datetime

import polars as pl

CATEGORIES = {"A": "Electronics", "B": "Clothing", "C": "Home", "D": "Toys"}
REGIONS = {"US": "United States", "UK": "United Kingdom", "DE": "Germany"}


def orders(file: str = "orders.csv") -> pl.LazyFrame:
    return (
        pl.scan_csv(f"inbox/{file}", infer_schema=False)
        .with_columns(
            pl.col("id", "quantity").cast(pl.Int64, strict=False),
            pl.col("amount").cast(pl.Decimal(38, 2), strict=False),
            pl.col("date").str.to_date("%Y-%m-%d", strict=False),
            pl.col("email").str.to_lowercase(),
        )
        .drop_nulls(["id", "email", "amount", "date"])
        .with_columns(
            category_name=pl.col("category").replace_strict(CATEGORIES, default="Unknown"),
            region_name=pl.col("region").replace_strict(REGIONS, default="Unknown"),
            processed_at=pl.lit(datetime.now(UTC)),
        )
    )


if __name__ == "__main__":
    orders().sink_parquet("out/orders.parquet", mkdir=True)
