"""Where a program runs: hosts, devices, sharding and signals."""
