"""The jobs that the command line, tools/train_net.py and the Python API all call."""
