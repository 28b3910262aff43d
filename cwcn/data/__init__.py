"""From annotation files to checked records, and from records to training crops."""
