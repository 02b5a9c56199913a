"""Turns whole scenes into a layer of fields, with the commands `predict` and `change`."""
