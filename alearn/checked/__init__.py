"""The fields and areas that people have checked, and how they replace the model's."""
