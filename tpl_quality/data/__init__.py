"""Class folders, the sample that a run carries, pairing rules and augmentation."""
