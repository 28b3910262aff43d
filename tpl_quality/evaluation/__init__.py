"""From grades and labels to metrics."""
