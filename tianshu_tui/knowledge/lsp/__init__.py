"""Language servers: finding them, talking to them, and what they say about an edit."""
