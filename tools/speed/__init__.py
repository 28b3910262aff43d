"""The parts of tools/benchmark_speed.py."""
