"""The six stages. Each is a stream of frames, and knows nothing of the gate or the ledger."""
