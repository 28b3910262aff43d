"""Reports, pictures and error rates."""
