"""What has changed since the source, in terms that a user can act on: columns, units, levels and far rows."""
