"""The engine for other programs: the sidecar for desktop front ends, and the Agent Client Protocol for editors."""
