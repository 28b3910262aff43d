"""Tests of whether a batch holds a class that the model does not know. They work on plain feature arrays."""
