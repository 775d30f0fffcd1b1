import polars as pl
import pytest

from etl_assets.destinations import parse_destination

PASSWORD = "hunter2x"
POSTGRES = f"postgres://me:{PASSWORD}@127.0.0.1:1/db"


@pytest.mark.parametrize(
    ("declared", "kind"),
    [
        ({"destination": "out/A.PARQUET"}, "parquet"),
        ({"destination": "sqlite:///rows.csv", "table": "t"}, "sqlite"),
        ({"destination": POSTGRES + ".json", "table": "s.t"}, "postgres"),
    ],
)
def test_the_scheme_comes_before_the_suffix(declared, kind):
    assert parse_destination(declared).kind == kind


@pytest.mark.parametrize(
    ("declared", "says"),
    [
        ({"destination": "out/a.txt"}, r'"\.txt".*\.parquet.*sqlite://'),
        ({"destination": f"mysql://me:{PASSWORD}@host/a.csv"}, '"mysql://".*postgresql://'),
        ({"destination": f"host=db password={PASSWORD}"}, "unknown destination"),
        ({"destination": f"s3://me:{PASSWORD}@bucket/a.csv"}, "Credentials go under"),
        ({"destination": "s3://{stem}/a.csv"}, "write s3://bucket/"),
        ({"destination": "s3://a.csv"}, "write s3://bucket/"),
        ({"destination": "s3://bucket/orders/"}, "ends in .parquet"),
        ({"destination": "a.csv", "options": {"region": "x"}}, "for a file on S3"),
        ({"destination": "a.csv", "table": "t"}, 'unknown key "table"'),
        ({"destination": "sqlite://a.db", "table": "t"}, "sqlite:///relative"),
        ({"destination": f"postgres://me:a/{PASSWORD}@host/db", "table": "t"}, "%2F"),
        ({"destination": f"postgres://me:{PASSWORD}/db", "table": "t"}, "expected postgresql://"),
        ({"destination": POSTGRES}, "table"),
        ({"destination": POSTGRES, "table": "t" * 64}, "63 bytes"),
        ({"destination": POSTGRES, "table": "t", "key": "id"}, "mode: upsert"),
        ({"destination": POSTGRES, "table": "t", "mode": "upsert", "key": "id"}, "newest_by"),
        ({"destination": POSTGRES, "table": "t", "mode": "upsert", "newest_by": "at"}, '"key"'),
        ({"destination": POSTGRES, "table": "t", "mode": "snapshot"}, "newest_by"),
        ({"destination": POSTGRES, "table": "t", "mode": "history", "key": "id", "newest_by": "_batch"}, "a column"),
        ({"destination": POSTGRES, "table": "t", "full": True}, '"full" is for "mode: history"'),
        ({"destination": POSTGRES, "table": "t", "delete_when": "a = 1"}, '"mode: upsert" or "mode: history"'),
        ({"destination": "delta://lake", "table": "t"}, "delta:///relative"),
        ({"destination": f"delta+s3://me:{PASSWORD}@bucket/lake", "table": "t"}, "options"),
        ({"destination": "delta:///lake", "table": "../t"}, "name of a folder"),
        ({"destination": "iceberg:///lake", "table": "t"}, "namespace.name"),
        ({"destination": "iceberg:///lake", "table": "a.b.t"}, "one level"),
    ],
)
def test_a_wrong_declaration_names_the_cure_and_no_password(declared, says):
    with pytest.raises(ValueError, match=says) as raised:
        parse_destination(declared)
    assert PASSWORD not in str(raised.value)


def test_the_password_is_never_shown(tmp_path):
    destination = parse_destination({"destination": f"{POSTGRES}?password={PASSWORD}", "table": "t"})
    assert destination.label(tmp_path, "a") == "postgresql://127.0.0.1:1/db (table t)"
    assert PASSWORD not in repr(destination)


@pytest.mark.parametrize(
    ("url", "names", "says"),
    [
        (POSTGRES, ["id", "é" * 32], "63 bytes"),
        (POSTGRES, ["id", "xmin"], "for itself"),
        ("sqlite:///a.db", ["id", "ID"], "letter case"),
        ("sqlite:///a.db", ["id", "_Batch"], "cannot have a column"),
        ("sqlite:///a.db", ["ids"], 'Did you mean "ids"'),
    ],
)
def test_names_that_a_table_would_confuse_are_refused(url, names, says):
    keys = {"table": "t", "mode": "upsert", "key": "id", "newest_by": "_batch"}
    with pytest.raises(ValueError, match=says):
        parse_destination({"destination": url} | keys).check(pl.Schema(dict.fromkeys(names, pl.String)), from_url=False)


def test_a_url_source_must_state_the_mode():
    with pytest.raises(ValueError, match='state "mode"'):
        parse_destination({"destination": POSTGRES, "table": "t"}).check(pl.Schema({"a": pl.String}), from_url=True)
