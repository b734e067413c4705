"""Templates, and the search for a patch."""
