"""Run folders: reading them, writing them, and bringing older formats up to date."""
