"""From whole scenes to a layer of fields, in memory that does not grow with the scene."""
