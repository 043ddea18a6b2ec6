"""Find the animal, or a part of it, in a photo."""
