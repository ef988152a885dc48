"""The operator under faults, on the real control plane."""
