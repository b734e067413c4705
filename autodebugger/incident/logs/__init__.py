"""Logs from files, Loki and Elasticsearch, read as a stream of records in bounded memory."""
