"""How soon the guard finds a fall, and how often it cries wolf, beside rules with a fixed window."""
