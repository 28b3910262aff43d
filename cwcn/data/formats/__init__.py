"""Readers for the annotation formats. Each turns files into `Entry` objects and opens no photograph."""
