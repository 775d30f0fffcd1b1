"""A process that hands in fix.xlsx, and is killed before a rename or after a commit."""

import sys

import etl_assets
from etl_assets_tests.faults import victim

if __name__ == "__main__":
    getattr(victim, sys.argv[1])(int(sys.argv[2]))
    etl_assets.amend("p.yaml", "a.csv", "fix.xlsx", "phoned")
