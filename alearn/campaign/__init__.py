"""What the steps share: an open workspace's chips, labels, models and files."""
