"""The append-only log of a session, and the folder that holds a project's sessions."""
