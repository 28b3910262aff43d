"""Running a trained detector on images of any size. Nothing here imports torch."""
