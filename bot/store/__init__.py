"""Redis: the connection, the name of every key, and the schema version."""
