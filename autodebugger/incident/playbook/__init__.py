"""An incident with no model: gather, line up, test the leads, and hand over a failing request."""
