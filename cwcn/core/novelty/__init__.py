"""Is a batch of pictures like the known ones? The novelty test and the drift alarm both ask."""
