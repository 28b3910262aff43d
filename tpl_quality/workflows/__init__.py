"""One file a command, named as the command is. `launching` serves tools/train_net.py."""
