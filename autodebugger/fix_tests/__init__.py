"""`fix-tests`: the investigation whose symptom is a command that fails."""
