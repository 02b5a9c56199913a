"""The command `report`, which writes one offline HTML page and its metrics as CSV."""
