"""What a run keeps on disk as it works, what it leaves for later runs, and clearing both.

Every file is a view of the journal. May import `tools` and what lies below it.
"""
