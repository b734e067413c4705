"""pytest plugins. This folder is put on the path of the user's Python, hence their long names."""
