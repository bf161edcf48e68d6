"""Work orders for subagents: their results, batches, routing and patches."""
