"""Actions that the user has configured against an incident, and whether they helped."""
