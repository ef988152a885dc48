"""How soon the guard detects a fall, and how many false alarms it raises, compared with fixed-window rules."""
