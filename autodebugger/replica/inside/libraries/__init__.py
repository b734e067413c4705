"""What a replica changes in each library that reaches outside. See `replay.py` for when."""
