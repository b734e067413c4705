"""Records what the framework does with a request: its route, its templates and its exception.

`edges` installs each adapter, as it does its own, for as long as a recording lasts.
"""
