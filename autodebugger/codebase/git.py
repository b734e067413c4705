from autodebugger.repos import try_git

__all__ = ["try_git"]
