"""Tables in lakes: one adapter, and the few calls in which Delta Lake and Iceberg differ."""
