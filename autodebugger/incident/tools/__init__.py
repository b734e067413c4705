"""The tools that read logs, metrics and runbooks, diagnose and remedy: a module for each plugin."""
