"""What every feature stands on: settings, the database, files, errors and logging."""
