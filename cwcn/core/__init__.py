"""What both packages stand on. Each room imports only those before it: io, reporting, runs, runtime, engine."""
