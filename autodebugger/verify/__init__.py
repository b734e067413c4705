"""The one judge of a patch."""
