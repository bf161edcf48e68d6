"""A recorded model that fixes a bug through the real tools."""
