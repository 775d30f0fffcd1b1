"""The state folder: deliveries as they arrived, stage results, reports and the ledger."""
