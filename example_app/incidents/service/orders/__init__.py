"""A shop's orders, served with the standard library alone."""
