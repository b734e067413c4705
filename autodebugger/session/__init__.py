"""What one run holds of the service, its replicas and its evidence."""
