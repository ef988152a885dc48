"""Runs the operator under faults, and checks what must hold throughout."""
