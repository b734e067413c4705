"""This folder is put on the path of the user's Python, hence the plugin's long name."""
