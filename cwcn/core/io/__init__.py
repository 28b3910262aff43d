"""Files, images and streams of frames. Nothing here imports torch."""
