"""Tests of whether a batch holds a class that the model does not know."""
