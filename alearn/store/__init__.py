"""The database: rows in, rows out. No other package sees a session or writes a query."""
