"""An incident with a model: a supervisor who decides, and three collectors who only gather."""
