"""Labels: polygons on the ground, and their conversions to and from masks and annotations."""
