from autodebugger.jobs import place


def open_workspace(repo, ask=False):  # type: ignore
    return place.open_workspace(repo)
