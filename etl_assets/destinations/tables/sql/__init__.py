"""Tables in SQL databases: one adapter, and a dialect for each kind of database."""
