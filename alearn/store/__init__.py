"""A workspace's state: its settings file, its database, and the queries that steps share."""
