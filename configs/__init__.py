"""The recipes, installed as `cwcn.configs`."""
