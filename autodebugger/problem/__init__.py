"""The bug as it is stated: requests, answers, expectations, curl and problem files."""
