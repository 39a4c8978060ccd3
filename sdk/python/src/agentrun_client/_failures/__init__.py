"""Exceptions as data: their failure classes, and their stored form."""
