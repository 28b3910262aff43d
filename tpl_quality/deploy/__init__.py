"""Running a trained classifier. Nothing here imports torch."""
