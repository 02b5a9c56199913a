"""Lists of farms, their plots, and how much of each is checked."""
