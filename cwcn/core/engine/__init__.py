"""Settings, the pair loader, the trainer and the one training job."""
