"""One module per group of commands, each with a `register(app)`.

They import the rest of the package inside the command, so that `--help` stays quick.
"""
