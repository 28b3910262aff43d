"""What the one training job needs to know of the classifier."""
