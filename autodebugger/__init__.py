"""Auto Debugger: from a URL that shows a bug to a verified commit."""
