"""Copies of the service's PostgreSQL, MySQL and Redis, served to replicas by private servers."""
