"""What both packages stand on: images, files, run folders, the pair loader, the trainer and reports."""
